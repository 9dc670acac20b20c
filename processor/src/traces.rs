//! A saga's turn as a span, and the `traceparent` of what the turn sends.

use crate::{Input, Outputs};
use sagastream_topology::{Rejection, Saga};
use sagastream_transport::telemetry::{Span, SpanKind, with_causes};

pub(crate) struct TracedTurn {
    span: Span,
    had_started: bool,
    is_message: bool,
}

impl TracedTurn {
    /// `None` if neither the input nor the saga has a trace. A saga stays in the trace of its start, so a timer,
    /// or a message that has no trace or another, goes under the start's span.
    #[inline]
    pub(crate) fn begin(saga: Option<&Saga>, input: &Input<'_>, outputs: &mut Outputs) -> Option<Self> {
        let carried = if let Input::Message { trace, .. } = input { *trace } else { None };
        let kept = saga.and_then(Saga::trace);
        let (parent, other) = match (carried, kept) {
            (Some(carried), Some(kept)) if carried.trace_id != kept.trace_id => (kept, Some(carried)),
            _ => (carried.or(kept)?, None),
        };
        let (kind, name) = match input {
            Input::Message { envelope, .. } => (SpanKind::Consumer, &*envelope.kind),
            Input::Deadline { .. } => (SpanKind::Internal, "deadline"),
            Input::Admitted => (SpanKind::Internal, "admission"),
        };
        let mut span = Span::under(Some(parent), kind, format_args!("handle {name}"));
        other.into_iter().for_each(|other| span.link(other));
        outputs.trace = span.context();
        let had_started = saga.is_some_and(Saga::has_started);
        Some(Self { span, had_started, is_message: matches!(input, Input::Message { .. }) })
    }

    /// Leaves the span with `outputs`, to be ended when they are committed.
    pub(crate) fn finish(
        self,
        saga_id: &str,
        saga: Option<&mut Saga>,
        rejection: Option<&Rejection>,
        outputs: &mut Outputs,
    ) {
        let Self { mut span, had_started, is_message } = self;
        let trace = outputs.trace.take();
        span.set("saga.id", saga_id);
        rejection.into_iter().for_each(|rejection| span.fail(with_causes(rejection)));
        match saga {
            Some(saga) if saga.has_started() => {
                span.set("saga.status", saga.status().name());
                if !had_started {
                    saga.set_trace(trace);
                }
            }
            // The end of its retention would stretch the trace over days.
            None if !is_message => return,
            _ => {}
        }
        outputs.spans.extend(span.is_recording().then_some(span));
    }
}
