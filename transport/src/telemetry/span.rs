//! One piece of traced work.

use super::export;
use super::otlp::{self, KeyValue, Link, Status};
use sagastream_proto::TraceParent;
use std::fmt::Display;
use std::time::{SystemTime, UNIX_EPOCH};
use uuid::Uuid;

/// The numbers are OTLP's.
#[derive(Clone, Copy, Debug)]
pub enum SpanKind {
    Internal = 1,
    Server = 2,
    Client = 3,
    Consumer = 5,
}

/// Exported only by [`Span::end`], so work that is rolled back leaves none. Where the process exports nothing,
/// or the trace is not sampled, it allocates nothing and only passes its parent on.
#[must_use]
pub struct Span {
    context: Option<TraceParent>,
    recording: Option<Box<otlp::Span>>,
}

impl Span {
    /// For a request from outside: continues the trace of its `traceparent` header, or begins one if the
    /// sampler picks it. A malformed header counts as none.
    pub fn serving(name: &str, header: Option<&[u8]>) -> Self {
        let parent = header.and_then(TraceParent::parse);
        let Some(sampler) = export::sampler() else { return Self { context: parent, recording: None } };
        let trace_id = parent.map_or_else(|| Uuid::new_v4().into_bytes(), |parent| parent.trace_id);
        if sampler.picks(trace_id, parent) {
            return Self::record(trace_id, parent, SpanKind::Server, name.to_owned());
        }
        Self { context: parent.map(|parent| TraceParent { sampled: false, ..parent }), recording: None }
    }

    /// Never begins a trace.
    pub fn under(parent: Option<TraceParent>, kind: SpanKind, name: impl Display) -> Self {
        match parent {
            Some(TraceParent { trace_id, sampled: true, .. }) if export::sampler().is_some() => {
                Self::record(trace_id, parent, kind, name.to_string())
            }
            _ => Self { context: parent, recording: None },
        }
    }

    fn record(trace_id: [u8; 16], parent: Option<TraceParent>, kind: SpanKind, name: String) -> Self {
        // Each half has a few fixed bits, in different places.
        let (high, low) = Uuid::new_v4().as_u64_pair();
        let span_id = (high ^ low).max(1).to_be_bytes();
        let recording = otlp::Span {
            trace_id: trace_id.into(),
            span_id: span_id.into(),
            parent_span_id: parent.map(|parent| parent.span_id.into()).unwrap_or_default(),
            name,
            kind: kind as i32,
            start_time_unix_nano: now_nanos(),
            ..otlp::Span::default()
        };
        Self {
            context: Some(TraceParent { trace_id, span_id, sampled: true }),
            recording: Some(recording.into()),
        }
    }

    /// The `traceparent` of whatever this work sends.
    pub fn context(&self) -> Option<TraceParent> {
        self.context
    }

    pub fn is_recording(&self) -> bool {
        self.recording.is_some()
    }

    pub fn set(&mut self, attribute: &str, value: impl Display) {
        if let Some(span) = &mut self.recording {
            span.attributes.push(KeyValue::new(attribute, value.to_string()));
        }
    }

    /// Points to a cause in another trace.
    pub fn link(&mut self, cause: TraceParent) {
        if let Some(span) = &mut self.recording {
            span.links.push(Link { trace_id: cause.trace_id.into(), span_id: cause.span_id.into() });
        }
    }

    pub fn fail(&mut self, error: impl Display) {
        if let Some(span) = &mut self.recording {
            span.status = Some(Status::error(error.to_string()));
        }
    }

    /// Queues it for export, and never waits.
    pub fn end(self) {
        if let Some(mut span) = self.recording {
            span.end_time_unix_nano = now_nanos().max(span.start_time_unix_nano);
            export::queue(*span);
        }
    }
}

fn now_nanos() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as u64
}
