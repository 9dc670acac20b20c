//! The header by which a forwarded record keeps its origin: `topic/partition/offset`.

use sagastream_transport::Origin;

pub(super) const HEADER: &str = "sagastream-origin";

pub(super) fn write(origin: &Origin) -> String {
    format!("{}/{}/{}", origin.topic, origin.partition, origin.offset)
}

pub(super) fn read(header: &[u8]) -> Option<Origin> {
    let mut parts = str::from_utf8(header).ok()?.split('/');
    Some(Origin {
        topic: parts.next()?.to_owned(),
        partition: parts.next()?.parse().ok()?,
        offset: parts.next()?.parse().ok()?,
    })
}
