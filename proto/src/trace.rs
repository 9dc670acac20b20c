//! W3C Trace Context's `traceparent`.

use serde::{Deserialize, Serialize};
use std::fmt;

/// Its name in Kafka and in HTTP.
pub const TRACEPARENT_HEADER: &str = "traceparent";

/// A span in a trace. It is displayed as the header's value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TraceParent {
    pub trace_id: [u8; 16],
    pub span_id: [u8; 8],
    /// Whether the trace is being recorded.
    pub sampled: bool,
}

impl TraceParent {
    /// `None` for a value that the standard says to ignore. A later version may have more fields.
    pub fn parse(header: &[u8]) -> Option<Self> {
        let mut fields = header.trim_ascii().split(|&byte| byte == b'-');
        let [version] = from_hex(fields.next()?)?;
        let (trace_id, span_id) = (from_hex(fields.next()?)?, from_hex(fields.next()?)?);
        let [flags] = from_hex(fields.next()?)?;
        let is_known = version != 0xff && (version > 0 || fields.next().is_none());
        let has_ids = trace_id != [0; 16] && span_id != [0; 8];
        (is_known && has_ids).then_some(Self { trace_id, span_id, sampled: flags & 1 == 1 })
    }

    /// What a tracing system finds the trace by.
    pub fn trace_id_hex(&self) -> String {
        format!("{:032x}", u128::from_be_bytes(self.trace_id))
    }
}

impl fmt::Display for TraceParent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (trace_id, span_id) = (u128::from_be_bytes(self.trace_id), u64::from_be_bytes(self.span_id));
        write!(f, "00-{trace_id:032x}-{span_id:016x}-{:02x}", u8::from(self.sampled))
    }
}

fn from_hex<const N: usize>(text: &[u8]) -> Option<[u8; N]> {
    let digit = |letter| b"0123456789abcdef".iter().position(|&known| known == letter);
    let (pairs, []) = text.as_chunks() else { return None };
    let mut bytes = [0; N];
    for (byte, &[high, low]) in bytes.iter_mut().zip(<&[_; N]>::try_from(pairs).ok()?) {
        *byte = (digit(high)? * 16 + digit(low)?) as u8;
    }
    Some(bytes)
}
