//! The fields that we send of OTLP's `ExportTraceServiceRequest`, under their names and numbers there.
//!
//! OpenTelemetry's own crates would bring a second metrics system, and more features of `futures` and `reqwest`,
//! into every service that uses the kit.

use prost::Message;

/// So that a span's size is bounded, whatever an error quotes.
const MAX_TEXT_BYTES: usize = 1_000;

const STATUS_CODE_ERROR: i32 = 2;

pub(super) fn request(resource: &[KeyValue], spans: Vec<Span>) -> Vec<u8> {
    let scope = Scope { name: "sagastream".into(), version: env!("CARGO_PKG_VERSION").into() };
    let resource_spans = vec![ResourceSpans {
        resource: Some(Resource { attributes: resource.into() }),
        scope_spans: vec![ScopeSpans { scope: Some(scope), spans }],
    }];
    Request { resource_spans }.encode_to_vec()
}

#[derive(Message)]
struct Request {
    #[prost(message, repeated, tag = "1")]
    resource_spans: Vec<ResourceSpans>,
}

#[derive(Message)]
struct ResourceSpans {
    #[prost(message, optional, tag = "1")]
    resource: Option<Resource>,
    #[prost(message, repeated, tag = "2")]
    scope_spans: Vec<ScopeSpans>,
}

#[derive(Message)]
struct Resource {
    #[prost(message, repeated, tag = "1")]
    attributes: Vec<KeyValue>,
}

#[derive(Message)]
struct ScopeSpans {
    #[prost(message, optional, tag = "1")]
    scope: Option<Scope>,
    #[prost(message, repeated, tag = "2")]
    spans: Vec<Span>,
}

#[derive(Message)]
struct Scope {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(string, tag = "2")]
    version: String,
}

#[derive(Message)]
pub(super) struct Span {
    #[prost(bytes, tag = "1")]
    pub trace_id: Vec<u8>,
    #[prost(bytes, tag = "2")]
    pub span_id: Vec<u8>,
    #[prost(bytes, tag = "4")]
    pub parent_span_id: Vec<u8>,
    #[prost(string, tag = "5")]
    pub name: String,
    #[prost(int32, tag = "6")]
    pub kind: i32,
    #[prost(fixed64, tag = "7")]
    pub start_time_unix_nano: u64,
    #[prost(fixed64, tag = "8")]
    pub end_time_unix_nano: u64,
    #[prost(message, repeated, tag = "9")]
    pub attributes: Vec<KeyValue>,
    #[prost(message, repeated, tag = "13")]
    pub links: Vec<Link>,
    #[prost(message, optional, tag = "15")]
    pub status: Option<Status>,
}

#[derive(Message)]
pub(super) struct Link {
    #[prost(bytes, tag = "1")]
    pub trace_id: Vec<u8>,
    #[prost(bytes, tag = "2")]
    pub span_id: Vec<u8>,
}

#[derive(Message)]
pub(super) struct Status {
    #[prost(string, tag = "2")]
    message: String,
    #[prost(int32, tag = "3")]
    code: i32,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct KeyValue {
    #[prost(string, tag = "1")]
    key: String,
    #[prost(message, optional, tag = "2")]
    value: Option<AnyValue>,
}

#[derive(Clone, PartialEq, Message)]
struct AnyValue {
    #[prost(string, optional, tag = "1")]
    string_value: Option<String>,
}

impl Status {
    pub(super) fn error(message: String) -> Self {
        Self { message: bounded(message), code: STATUS_CODE_ERROR }
    }
}

impl KeyValue {
    pub(super) fn new(key: &str, value: String) -> Self {
        Self { key: key.into(), value: Some(AnyValue { string_value: Some(bounded(value)) }) }
    }
}

fn bounded(mut text: String) -> String {
    text.truncate(text.floor_char_boundary(MAX_TEXT_BYTES));
    text.shrink_to_fit();
    text
}
