//! Reading a record's headers.

use rdkafka::message::{Headers, Message};
use sagastream_proto::{CONTENT_TYPE_HEADER, Encoding};

/// The value of the record's last header of that name, in any case.
pub fn header<'a>(record: &'a impl Message, name: &str) -> Option<&'a [u8]> {
    record.headers()?.iter().filter(|header| header.key.eq_ignore_ascii_case(name)).last()?.value
}

/// The encoding that the record's `content-type` names.
pub fn encoding_of(record: &impl Message) -> Encoding {
    header(record, CONTENT_TYPE_HEADER).map_or(Encoding::Json, Encoding::from_content_type)
}
