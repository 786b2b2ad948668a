//! The parts of an X.509 certificate that Java's rules turn on. Whether it is validly signed is for rustls to say.

use std::collections::HashSet;
use std::time::Duration;

use x509_cert::der::asn1::{BitStringRef, BmpString, OctetStringRef};
use x509_cert::der::oid::ObjectIdentifier;
use x509_cert::der::oid::db::{rfc4519, rfc5280};
use x509_cert::der::{self, AnyRef, Decode, Encode, ErrorKind, Tag, TagNumber, Tagged};
use x509_cert::name::Name;
use x509_cert::time::Time;

/// The most certificates that are followed from one to its issuer.
pub(super) const MAX_CHAIN: usize = 10;

const VERSION: Tag = Tag::ContextSpecific { constructed: true, number: TagNumber(0) };
const EXTENSIONS: Tag = Tag::ContextSpecific { constructed: true, number: TagNumber(3) };
const DNS_NAME: Tag = Tag::ContextSpecific { constructed: false, number: TagNumber(2) };
const VERSION_3: &[u8] = &[2, 1, 2];

/// Bits of a key usage's first byte.
const DIGITAL_SIGNATURE: u8 = 0x80;
const KEY_CERT_SIGN: u8 = 0x04;

const NETSCAPE_CERT_TYPE: ObjectIdentifier = ObjectIdentifier::new_unwrap("2.16.840.1.113730.1.1");
const SSL_SERVER: u8 = 0x40;

const KNOWN_EXTENSIONS: [ObjectIdentifier; 7] = [
    rfc5280::ID_CE_BASIC_CONSTRAINTS,
    rfc5280::ID_CE_CRL_DISTRIBUTION_POINTS,
    rfc5280::ID_CE_EXT_KEY_USAGE,
    rfc5280::ID_CE_KEY_USAGE,
    rfc5280::ID_CE_NAME_CONSTRAINTS,
    rfc5280::ID_CE_SUBJECT_ALT_NAME,
    NETSCAPE_CERT_TYPE,
];

/// An extension, or a part of a name: an id first and a value last.
type Attribute<'a> = Vec<AnyRef<'a>>;

pub(super) struct Certificate<'a> {
    signed_part: AnyRef<'a>,
    pub(super) signature_algorithm: AnyRef<'a>,
    signature: AnyRef<'a>,
    is_v1: bool,
    /// From the serial number to the public key.
    fields: [AnyRef<'a>; 6],
    pub(super) issuer: AnyRef<'a>,
    validity: AnyRef<'a>,
    pub(super) subject: AnyRef<'a>,
    pub(super) public_key_info: AnyRef<'a>,
    extensions: Vec<Attribute<'a>>,
}

/// A broker's certificate, put in the form that rustls takes. Its signature is still that of `original`.
#[derive(Debug)]
pub(super) struct Restated {
    pub(super) der: Vec<u8>,
    pub(super) signed_part: Vec<u8>,
    pub(super) original_signed_part: Vec<u8>,
}

impl<'a> Certificate<'a> {
    pub(super) fn parse(der: &'a [u8]) -> der::Result<Self> {
        let [signed_part, signature_algorithm, signature] = exactly(Vec::<AnyRef<'a>>::from_der(der)?)?;
        let all: Vec<AnyRef<'a>> = signed_part.decode_as()?;
        let is_v1 = all.first().is_some_and(|first| first.tag() != VERSION);
        let rest = all.get(usize::from(!is_v1)..).unwrap_or_default();
        let (&fields, optional) = rest.split_first_chunk().ok_or(ErrorKind::Failed)?;
        let extensions = match optional.last().filter(|last| last.tag() == EXTENSIONS) {
            Some(_) if is_v1 => return Err(ErrorKind::Failed.into()),
            Some(extensions) => Vec::from_der(extensions.value())?,
            None => Vec::new(),
        };
        let [_, _, issuer, validity, subject, public_key_info] = fields;
        Ok(Self {
            signed_part,
            signature_algorithm,
            signature,
            is_v1,
            fields,
            issuer,
            validity,
            subject,
            public_key_info,
            extensions,
        })
    }

    fn extension(&self, id: ObjectIdentifier) -> Option<&'a [u8]> {
        value_of(&self.extensions, id).map(|value| value.value())
    }

    /// The items of an extension that is a sequence; none if it is malformed.
    fn items_of(&self, id: ObjectIdentifier) -> Option<Vec<AnyRef<'a>>> {
        self.extension(id).map(|der| Vec::from_der(der).unwrap_or_default())
    }

    /// For an extension that is a string of bits, and restricts nothing if it is absent.
    fn allows(&self, id: ObjectIdentifier, bit: u8) -> bool {
        self.extension(id).is_none_or(|der| {
            BitStringRef::from_der(der)
                .is_ok_and(|bits| bits.raw_bytes().first().is_some_and(|byte| byte & bit != 0))
        })
    }

    /// Java enforces them below the root, and rustls doesn't.
    pub(super) fn has_policy_constraints(&self) -> bool {
        self.extension(rfc5280::ID_CE_POLICY_CONSTRAINTS).is_some()
    }

    /// Version 1 has no way to say that it is a CA, so it counts as one only in the trust store.
    pub(super) fn may_issue(&self, is_trusted: bool) -> bool {
        let constraints = self.items_of(rfc5280::ID_CE_BASIC_CONSTRAINTS).unwrap_or_default();
        let is_ca = constraints.first().is_some_and(|flag| flag.decode_as() == Ok(true));
        let is_marked = is_ca && self.allows(rfc5280::ID_CE_KEY_USAGE, KEY_CERT_SIGN);
        if is_trusted { is_marked || self.is_v1 } else { is_marked && !self.has_policy_constraints() }
    }

    pub(super) fn may_serve_tls(&self) -> bool {
        let fitting = [rfc5280::ID_KP_SERVER_AUTH, rfc5280::ANY_EXTENDED_KEY_USAGE];
        let purposes = self.items_of(rfc5280::ID_CE_EXT_KEY_USAGE);
        let is_fitting = |purpose: &AnyRef<'_>| purpose.decode_as().is_ok_and(|id| fitting.contains(&id));
        self.allows(rfc5280::ID_CE_KEY_USAGE, DIGITAL_SIGNATURE)
            && self.allows(NETSCAPE_CERT_TYPE, SSL_SERVER)
            && purposes.is_none_or(|purposes| purposes.iter().any(is_fitting))
    }

    /// Not before and not after, since 1970.
    pub(super) fn validity(&self) -> der::Result<[Duration; 2]> {
        Ok(exactly(self.validity.decode_as()?)?.map(Time::to_unix_duration))
    }

    /// The alternative names that are host names.
    pub(super) fn dns_names(&self) -> Vec<&'a [u8]> {
        let names = self.items_of(rfc5280::ID_CE_SUBJECT_ALT_NAME).unwrap_or_default();
        names.iter().filter(|name| name.tag() == DNS_NAME).map(|name| name.value()).collect()
    }

    /// Of several, the last is the most specific.
    pub(super) fn common_name(&self) -> Option<String> {
        let parts: Vec<AnyRef<'a>> = self.subject.decode_as().ok()?;
        let name = parts.iter().rev().find_map(|part| {
            let attributes: Vec<Attribute<'a>> =
                AnyRef::new(Tag::Sequence, part.value()).ok()?.decode_as().ok()?;
            value_of(&attributes, rfc4519::CN)
        })?;
        match name.tag() {
            Tag::BmpString => name.decode_as::<BmpString>().ok().map(|name| name.to_string()),
            Tag::Utf8String | Tag::PrintableString | Tag::Ia5String | Tag::TeletexString => {
                String::from_utf8(name.value().into()).ok()
            }
            _ => None,
        }
    }

    /// One that is repeated, or is critical and unknown.
    pub(super) fn unsupported_extension(&self) -> Option<AnyRef<'a>> {
        let mut seen = HashSet::new();
        self.extensions.iter().find_map(|extension| {
            let id = *extension.first()?;
            let is_critical =
                extension.get(1).is_some_and(|flag| flag.tag() == Tag::Boolean && flag.value() != [0]);
            let is_known = KNOWN_EXTENSIONS.iter().any(|known| has_id(extension, *known));
            (!seen.insert(id.value()) || is_critical && !is_known).then_some(id)
        })
    }

    /// As version 3, with no extension but the alternative names, and `implied_name` among those. rustls would
    /// refuse more by the others than Java does, so the methods above check them.
    pub(super) fn restate(&self, implied_name: Option<&str>) -> der::Result<Restated> {
        let id = rfc5280::ID_CE_SUBJECT_ALT_NAME;
        let mut names: Vec<AnyRef<'_>> =
            self.extension(id).map(Vec::from_der).transpose()?.unwrap_or_default();
        names.extend(implied_name.map(|name| AnyRef::new(DNS_NAME, name.as_bytes())).transpose()?);

        let mut fields = vec![AnyRef::new(VERSION, VERSION_3)?.to_der()?];
        for field in self.fields {
            fields.push(field.to_der()?);
        }
        if !names.is_empty() {
            let extension =
                tagged(Tag::Sequence, &[id.to_der()?, OctetStringRef::new(&names.to_der()?)?.to_der()?])?;
            fields.push(tagged(EXTENSIONS, &[tagged(Tag::Sequence, &[extension])?])?);
        }
        let signed_part = tagged(Tag::Sequence, &fields)?;
        let parts = [signed_part.clone(), self.signature_algorithm.to_der()?, self.signature.to_der()?];
        Ok(Restated {
            der: tagged(Tag::Sequence, &parts)?,
            signed_part,
            original_signed_part: self.signed_part.to_der()?,
        })
    }
}

fn exactly<T, const N: usize>(items: Vec<T>) -> der::Result<[T; N]> {
    items.try_into().map_err(|_| ErrorKind::Failed.into())
}

fn value_of<'a>(attributes: &[Attribute<'a>], id: ObjectIdentifier) -> Option<AnyRef<'a>> {
    attributes.iter().find(|attribute| has_id(attribute, id))?.last().copied()
}

fn has_id(attribute: &Attribute<'_>, id: ObjectIdentifier) -> bool {
    attribute.first().is_some_and(|first| first.value() == id.as_bytes())
}

/// The DER of a value that consists of `parts`.
pub(super) fn tagged(tag: Tag, parts: &[Vec<u8>]) -> der::Result<Vec<u8>> {
    AnyRef::new(tag, &parts.concat())?.to_der()
}

/// An issuer or subject as text, which is the same however its strings are encoded.
pub(super) fn name_text(name: AnyRef<'_>) -> String {
    name.decode_as::<Name>().map_or_else(|_| hex::encode(name.value()), |name| name.to_string())
}
