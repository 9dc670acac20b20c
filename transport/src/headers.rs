//! Reading a record's headers.

use rdkafka::message::{Headers, Message};
use sagastream_proto::{CONTENT_TYPE_HEADER, Encoding, TRACEPARENT_HEADER, TraceParent};
use std::panic::{AssertUnwindSafe, catch_unwind};

/// The value of the record's last header of that name, in any case.
pub fn header<'a>(record: &'a impl Message, name: &str) -> Option<&'a [u8]> {
    let headers = record.headers()?;
    // `rdkafka` panics on a header whose name is not UTF-8, which brokers accept.
    let readable = |index| catch_unwind(AssertUnwindSafe(|| headers.get(index))).ok();
    (0..headers.count())
        .rev()
        .filter_map(readable)
        .find(|header| header.key.eq_ignore_ascii_case(name))?
        .value
}

/// The encoding that the record's `content-type` names.
pub fn encoding_of(record: &impl Message) -> Encoding {
    header(record, CONTENT_TYPE_HEADER).map_or(Encoding::Json, Encoding::from_content_type)
}

/// The record's `traceparent`, unless that is malformed.
pub fn trace_of(record: &impl Message) -> Option<TraceParent> {
    header(record, TRACEPARENT_HEADER).and_then(TraceParent::parse)
}
