//! Writes the zigzag varints, and the fields behind them, of which records are made.

#[inline(always)]
fn zigzag(value: i64) -> u64 {
    ((value << 1) ^ (value >> 63)) as u64
}

#[inline(always)]
pub(crate) fn varint_bytes(value: i64) -> usize {
    // Nine sixty-fourths is a seventh, near enough for 64 bits.
    (((zigzag(value) | 1).ilog2() * 9 + 73) / 64) as usize
}

#[inline(always)]
pub(crate) fn field_bytes(field: Option<&[u8]>) -> usize {
    field.map_or(1, |bytes| varint_bytes(bytes.len() as i64) + bytes.len())
}

#[inline(always)]
pub(crate) fn put_varint(out: &mut Vec<u8>, value: i64) {
    let mut rest = zigzag(value);
    while rest >= 0x80 {
        out.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    out.push(rest as u8);
}

/// With one store, if none takes over two bytes. It never grows `out` for that.
#[cfg(feature = "producer")]
#[inline(always)]
pub(crate) fn put_varints(out: &mut Vec<u8>, values: [i64; 4]) {
    let zigzagged = values.map(zigzag);
    if zigzagged.iter().fold(0, |all, value| all | value) >= 1 << 14 || out.capacity() - out.len() < 8 {
        return values.into_iter().for_each(|value| put_varint(out, value));
    }
    let mut word = 0;
    let mut len = 0;
    for value in zigzagged {
        let is_long = value >= 0x80;
        word |= (value & 0x7f | u64::from(is_long) << 7 | value >> 7 << 8) << (8 * len);
        len += 1 + usize::from(is_long);
    }
    let end = out.len() + len;
    out.extend_from_slice(&word.to_le_bytes());
    out.truncate(end);
}

#[inline(always)]
pub(crate) fn put_field(out: &mut Vec<u8>, field: Option<&[u8]>) {
    put_varint(out, field.map_or(-1, |bytes| bytes.len() as i64));
    out.extend_from_slice(field.unwrap_or_default());
}

/// A whole record, at `index` in its batch. `headers` has their count first, so `[0]` stands for none.
pub(crate) fn put_record(
    out: &mut Vec<u8>,
    time_delta: i64,
    index: i64,
    key: Option<&[u8]>,
    value: Option<&[u8]>,
    headers: &[u8],
) {
    // No attributes are defined.
    let mut fields = vec![0];
    put_varint(&mut fields, time_delta);
    put_varint(&mut fields, index);
    put_field(&mut fields, key);
    put_field(&mut fields, value);
    fields.extend_from_slice(headers);
    put_field(out, Some(&fields));
}
