//! The JSON encoding. Payloads are spliced in and out as bytes, and never turned into values.

use crate::{DecodeError, Encoding, Envelope, Intent, Part, SCHEMA_VERSION, StepResult, Timestamp};
use base64::Engine;
use serde::de::{self, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use std::borrow::Cow;
use std::fmt;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", bound(deserialize = "'de: 'a"), expecting = "an object")]
struct Wire<'a> {
    message_id: Text<'a>,
    r#type: Text<'a>,
    saga_id: Text<'a>,
    saga: Option<Text<'a>>,
    causation_id: Option<Text<'a>>,
    occurred_at: Option<Timestamp>,
    app: Option<Text<'a>>,
    intent: Option<Intent>,
    idempotency_key: Option<Text<'a>>,
    first_sent_at: Option<Timestamp>,
    reply_to: Option<Text<'a>>,
    reason: Option<Text<'a>>,
    author: Option<Text<'a>>,
    step: Option<Text<'a>>,
    applied: Option<bool>,
    results: Option<Members<'a>>,
    payload: Option<&'a RawValue>,
}

pub(crate) fn decode(value: &[u8]) -> Result<Envelope<'_>, DecodeError> {
    let text = std::str::from_utf8(value)?;
    let wire: Wire = serde_json::from_str(text.strip_prefix('\u{feff}').unwrap_or(text))?;
    let result = |Part { name, bytes }| StepResult { step: name, encoding: Encoding::Json, payload: bytes };
    Ok(Envelope {
        encoding: Encoding::Json,
        message_id: wire.message_id.0,
        kind: wire.r#type.0,
        saga_id: wire.saga_id.0,
        saga: wire.saga.map(|text| text.0),
        causation_id: wire.causation_id.map(|text| text.0),
        occurred_at: wire.occurred_at,
        app: wire.app.map(|text| text.0),
        intent: wire.intent,
        idempotency_key: wire.idempotency_key.map(|text| text.0),
        first_sent_at: wire.first_sent_at,
        reply_to: wire.reply_to.map(|text| text.0),
        reason: wire.reason.map(|text| text.0),
        author: wire.author.map(|text| text.0),
        step: wire.step.map(|text| text.0),
        applied: wire.applied,
        results: wire.results.map_or_else(Vec::new, |members| members.0.into_iter().map(result).collect()),
        payload: wire.payload.map_or("", RawValue::get).as_bytes().into(),
    })
}

pub(crate) fn encode(envelope: &Envelope<'_>, out: &mut Vec<u8>) {
    text(out, r#"{"messageId":"#, Some(&envelope.message_id));
    text(out, r#","type":"#, Some(&envelope.kind));
    text(out, r#","sagaId":"#, Some(&envelope.saga_id));
    text(out, r#","saga":"#, envelope.saga.as_deref());
    text(out, r#","causationId":"#, envelope.causation_id.as_deref());
    time(out, r#","occurredAt":""#, envelope.occurred_at);
    out.extend_from_slice(br#","schemaVersion":"#);
    serde_json::to_writer(&mut *out, &SCHEMA_VERSION).expect(IN_MEMORY);
    text(out, r#","app":"#, envelope.app.as_deref());
    text(out, r#","intent":"#, envelope.intent.map(Intent::name));
    text(out, r#","idempotencyKey":"#, envelope.idempotency_key.as_deref());
    time(out, r#","firstSentAt":""#, envelope.first_sent_at);
    text(out, r#","replyTo":"#, envelope.reply_to.as_deref());
    text(out, r#","reason":"#, envelope.reason.as_deref());
    text(out, r#","author":"#, envelope.author.as_deref());
    text(out, r#","step":"#, envelope.step.as_deref());
    if let Some(applied) = envelope.applied {
        out.extend_from_slice(if applied { br#","applied":true"# } else { br#","applied":false"# });
    }
    if !envelope.results.is_empty() {
        out.extend_from_slice(br#","results":"#);
        object(out, envelope.results.iter().map(|result| (&*result.step, result.encoding, &*result.payload)));
    }
    out.extend_from_slice(br#","payload":"#);
    value(out, Encoding::Json, &envelope.payload);
    out.push(b'}');
}

/// The members of a JSON object, without those that are `null`.
pub(crate) fn members(object: &[u8]) -> Result<Vec<Part<'_>>, DecodeError> {
    Ok(serde_json::from_str::<Members>(std::str::from_utf8(object)?)?.0)
}

pub(crate) fn object<'a>(out: &mut Vec<u8>, members: impl Iterator<Item = (&'a str, Encoding, &'a [u8])>) {
    out.push(b'{');
    for (index, (name, encoding, bytes)) in members.enumerate() {
        text(out, if index == 0 { "" } else { "," }, Some(name));
        out.push(b':');
        value(out, encoding, bytes);
    }
    out.push(b'}');
}

const IN_MEMORY: &str = "writing to memory cannot fail";

fn value(out: &mut Vec<u8>, encoding: Encoding, bytes: &[u8]) {
    match encoding {
        _ if bytes.is_empty() => out.extend_from_slice(b"{}"),
        Encoding::Json => out.extend_from_slice(bytes),
        Encoding::Protobuf => text(out, "", Some(&base64::prelude::BASE64_STANDARD.encode(bytes))),
    }
}

fn text(out: &mut Vec<u8>, prefix: &str, value: Option<&str>) {
    if let Some(value) = value {
        out.extend_from_slice(prefix.as_bytes());
        serde_json::to_writer(out, value).expect(IN_MEMORY);
    }
}

fn time(out: &mut Vec<u8>, prefix: &str, value: Option<Timestamp>) {
    if let Some(value) = value {
        out.extend_from_slice(prefix.as_bytes());
        value.print(&mut *out).expect(IN_MEMORY);
        out.push(b'"');
    }
}

/// A string, or a whole number taken for its digits: ids are often numbers at their source.
struct Text<'a>(Cow<'a, str>);

impl<'de: 'a, 'a> Deserialize<'de> for Text<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct TextVisitor;

        impl<'de> Visitor<'de> for TextVisitor {
            type Value = Cow<'de, str>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a string or a whole number")
            }

            fn visit_borrowed_str<E: de::Error>(self, text: &'de str) -> Result<Self::Value, E> {
                Ok(text.into())
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Self::Value, E> {
                Ok(text.to_owned().into())
            }

            fn visit_u64<E: de::Error>(self, number: u64) -> Result<Self::Value, E> {
                Ok(number.to_string().into())
            }

            fn visit_i64<E: de::Error>(self, number: i64) -> Result<Self::Value, E> {
                Ok(number.to_string().into())
            }
        }

        deserializer.deserialize_any(TextVisitor).map(Text)
    }
}

struct Members<'a>(Vec<Part<'a>>);

impl<'de: 'a, 'a> Deserialize<'de> for Members<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct MembersVisitor;

        impl<'de> Visitor<'de> for MembersVisitor {
            type Value = Vec<Part<'de>>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an object of named parts")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
                let mut parts = Vec::new();
                while let Some((Text(name), value)) = map.next_entry::<Text, Option<&RawValue>>()? {
                    parts.extend(value.map(|value| Part { name, bytes: value.get().as_bytes().into() }));
                }
                Ok(parts)
            }
        }

        deserializer.deserialize_map(MembersVisitor).map(Members)
    }
}
