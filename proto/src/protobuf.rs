//! The protobuf encoding, through the types generated from `envelope.proto`.

use crate::{DecodeError, Encoding, Envelope, Intent, Part, SCHEMA_VERSION, StepResult, Timestamp};
use prost::Message;
use std::borrow::Cow;

#[allow(unreachable_pub)]
mod wire {
    include!(concat!(env!("OUT_DIR"), "/sagastream.v1.rs"));
}

const INTENTS: [(Intent, wire::Intent); 5] = [
    (Intent::Do, wire::Intent::Do),
    (Intent::Ask, wire::Intent::Ask),
    (Intent::Block, wire::Intent::Block),
    (Intent::Undo, wire::Intent::Undo),
    (Intent::Settle, wire::Intent::Settle),
];

pub(crate) fn decode(value: &[u8]) -> Result<Envelope<'static>, DecodeError> {
    let wire = wire::Envelope::decode(value)?;
    let intent = INTENTS.iter().find(|(_, number)| *number as i32 == wire.intent).map(|(intent, _)| *intent);
    if intent.is_none() && wire.intent != wire::Intent::Unspecified as i32 {
        return Err(DecodeError::UnknownIntent(wire.intent));
    }
    let result = |(step, payload): (String, Vec<u8>)| StepResult {
        step: step.into(),
        encoding: Encoding::Protobuf,
        payload: payload.into(),
    };
    Ok(Envelope {
        encoding: Encoding::Protobuf,
        message_id: wire.message_id.into(),
        kind: wire.r#type.into(),
        saga_id: wire.saga_id.into(),
        saga: wire.saga.map(Cow::Owned),
        causation_id: wire.causation_id.map(Cow::Owned),
        occurred_at: wire.occurred_at_ms.map(Timestamp::from_signed_millis),
        app: wire.app.map(Cow::Owned),
        intent,
        idempotency_key: wire.idempotency_key.map(Cow::Owned),
        first_sent_at: wire.first_sent_at_ms.map(Timestamp::from_signed_millis),
        reply_to: wire.reply_to.map(Cow::Owned),
        reason: wire.reason.map(Cow::Owned),
        author: wire.author.map(Cow::Owned),
        step: wire.step.map(Cow::Owned),
        applied: wire.applied,
        results: wire.results.into_iter().map(result).collect(),
        payload: wire.payload.into(),
    })
}

pub(crate) fn encode(envelope: &Envelope<'_>, out: &mut Vec<u8>) {
    let text = |field: &Option<Cow<'_, str>>| field.as_deref().map(str::to_owned);
    let intent = INTENTS.iter().find(|(intent, _)| Some(*intent) == envelope.intent);
    let wire = wire::Envelope {
        message_id: envelope.message_id.to_string(),
        r#type: envelope.kind.to_string(),
        saga_id: envelope.saga_id.to_string(),
        saga: text(&envelope.saga),
        causation_id: text(&envelope.causation_id),
        occurred_at_ms: envelope.occurred_at.map(Timestamp::signed_millis),
        schema_version: SCHEMA_VERSION,
        app: text(&envelope.app),
        intent: intent.map_or(wire::Intent::Unspecified, |(_, number)| *number) as i32,
        idempotency_key: text(&envelope.idempotency_key),
        first_sent_at_ms: envelope.first_sent_at.map(Timestamp::signed_millis),
        reply_to: text(&envelope.reply_to),
        reason: text(&envelope.reason),
        author: text(&envelope.author),
        step: text(&envelope.step),
        applied: envelope.applied,
        results: envelope
            .results
            .iter()
            .map(|result| (result.step.to_string(), result.payload.to_vec()))
            .collect(),
        payload: envelope.payload.to_vec(),
    };
    wire.encode(out).expect("a Vec grows as needed");
}

pub(crate) fn split_parts(payload: &[u8]) -> Result<Vec<Part<'static>>, DecodeError> {
    let parts = wire::Parts::decode(payload)?.parts;
    Ok(parts.into_iter().map(|(name, bytes)| Part { name: name.into(), bytes: bytes.into() }).collect())
}

pub(crate) fn join_parts(parts: &[(&str, &[u8])]) -> Vec<u8> {
    let parts = parts.iter().map(|(name, bytes)| (name.to_string(), bytes.to_vec())).collect();
    wire::Parts { parts }.encode_to_vec()
}
