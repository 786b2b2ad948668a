//! Bad and unusual bytes on a connection.

use std::io::Write;

use crate::requests::*;
use crate::support::raw_client::encode_request;

#[test]
fn a_malformed_request_closes_only_its_own_connection() {
    let cluster = three();
    let (mut bystander, whole) = (at(&cluster, 1), encode_request(&produce_one("a"), 12, 1));
    let mut endless = encode_request(&MetadataRequest::default(), 1, 1);
    endless.splice(endless.len() - 4.., i32::MAX.to_be_bytes());
    let cut_off = (0..whole.len()).map(|len| whole[..len].to_vec());
    for frame in cut_off.chain([endless, vec![0xff; 64]]) {
        let mut client = at(&cluster, 1);
        client.send_frame(&frame).unwrap();
        assert!(client.receive_frame().is_err(), "{frame:?}");
    }
    assert_eq!(bystander.append(&Batch::of(["b"])), (0, 0));
}

#[test]
fn an_oversized_request_is_refused_by_its_size_alone() {
    let request = produce_one("a");
    let limit = encode_request(&request, 12, 1).len() as i32;
    let builder = EmbeddedCluster::builder().brokers(1).topic("t", 1, 1);
    let cluster = builder.set("socket.request.max.bytes", limit.to_string()).start().unwrap();
    let mut bystander = at(&cluster, 1);
    for size in [limit + 1, i32::MAX, -1] {
        let mut client = at(&cluster, 1);
        client.stream.write_all(&size.to_be_bytes()).unwrap();
        assert!(client.receive_frame().is_err());
    }
    assert_eq!(bystander.produce(&request).error_code, 0);
}

#[test]
fn half_a_request_holds_up_nobody_and_pipelined_ones_are_answered_in_order() {
    let cluster = three();
    let frames = (0..3).map(|id| encode_request(&produce_one(&id.to_string()), 12, id));
    let bytes: Vec<_> =
        frames.flat_map(|frame| [(frame.len() as u32).to_be_bytes().to_vec(), frame].concat()).collect();
    let mut client = at(&cluster, 1);
    client.stream.write_all(&bytes[..30]).unwrap();
    assert!(at(&cluster, 1).is_served());
    client.stream.write_all(&bytes[30..]).unwrap();
    assert_eq!([(); 3].map(|()| client.receive_frame().unwrap()[3]), [0, 1, 2]);
    assert_eq!(stored(&cluster), ["0", "1", "2"]);
}
