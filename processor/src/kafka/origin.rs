//! The header by which a forwarded record keeps its origin and its time: `topic/partition/offset/millis`.
//!
//! The time is not the record's own timestamp, which a broker can refuse or overwrite.

use sagastream_proto::Timestamp;
use sagastream_transport::Origin;

pub(super) const HEADER: &str = "sagastream-origin";

pub(super) fn write(origin: &Origin, written_at: Option<Timestamp>) -> String {
    let millis = written_at.map(|at| at.millis().to_string()).unwrap_or_default();
    format!("{}/{}/{}/{millis}", origin.topic, origin.partition, origin.offset)
}

pub(super) fn read(header: &[u8]) -> Option<(Origin, Option<Timestamp>)> {
    let mut parts = str::from_utf8(header).ok()?.split('/');
    let origin = Origin {
        topic: parts.next()?.to_owned(),
        partition: parts.next()?.parse().ok()?,
        offset: parts.next()?.parse().ok()?,
    };
    Some((origin, parts.next()?.parse().ok().map(Timestamp::from_millis)))
}
