//! The user's payloads, and the copy of them that each case gets.

use anyhow::{Context, Result, bail, ensure};
use prost::encoding::{bool, bytes, double, int64, string, uint64};
use sagastream_proto::{Encoding, StepResult};
use sagastream_topology::MAX_PAYLOAD_BYTES;
use serde_json::Value;
use std::collections::BTreeMap;

const MAX_FIELD_NUMBER: u32 = (1 << 29) - 1;

/// What a `do` carries, as JSON texts. In each, `{{number}}` and `{{text}}` stand for values that differ from
/// case to case. For protobuf, an object's keys are field numbers.
#[derive(Clone, Debug)]
pub struct Sample {
    pub payload: String,
    /// By step.
    pub results: BTreeMap<String, String>,
}

/// A [`Sample`] as one case sends it.
pub(crate) struct Input {
    /// The payload, for people.
    pub(crate) text: String,
    pub(crate) payload: Vec<u8>,
    pub(crate) results: Vec<StepResult<'static>>,
}

impl Sample {
    pub(crate) fn fill(&self, encoding: Encoding, number: u64, text: &str) -> Result<Input> {
        let filled = |template: &str| {
            template.trim().replace("{{number}}", &number.to_string()).replace("{{text}}", text)
        };
        let result = |(step, template): (&String, &String)| {
            let payload =
                encode(encoding, &filled(template)).with_context(|| format!("the result `{step}`"))?;
            Ok(StepResult { step: step.clone().into(), encoding, payload: payload.into() })
        };
        let results: Vec<_> = self.results.iter().map(result).collect::<Result<_>>()?;
        let text = filled(&self.payload);
        let payload = encode(encoding, &text)?;
        let size = payload.len() + results.iter().map(|result| result.payload.len()).sum::<usize>();
        ensure!(
            size <= MAX_PAYLOAD_BYTES,
            "it has {size} bytes, and a saga carries at most {MAX_PAYLOAD_BYTES}"
        );
        Ok(Input { text, payload, results })
    }
}

fn encode(encoding: Encoding, text: &str) -> Result<Vec<u8>> {
    let value: Value = serde_json::from_str(text)
        .context(r#"it is not JSON (placeholders are written {"id": {{number}}, "name": "{{text}}"})"#)?;
    match encoding {
        Encoding::Json => Ok(text.into()),
        Encoding::Protobuf => message(&value),
    }
}

fn message(value: &Value) -> Result<Vec<u8>> {
    let mut out = Vec::new();
    for (key, value) in value.as_object().context("a protobuf message is written as an object")? {
        let number = key.parse().ok().filter(|number| (1..=MAX_FIELD_NUMBER).contains(number));
        let number = number.with_context(|| format!("in protobuf a key is a field's number, not {key:?}"))?;
        for value in value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice) {
            field(number, value, &mut out)?;
        }
    }
    Ok(out)
}

fn field(number: u32, value: &Value, out: &mut Vec<u8>) -> Result<()> {
    match value {
        Value::Null => {}
        Value::Bool(flag) => bool::encode(number, flag, out),
        Value::Number(digits) => match (digits.as_u64(), digits.as_i64()) {
            (Some(whole), _) => uint64::encode(number, &whole, out),
            (_, Some(negative)) => int64::encode(number, &negative, out),
            _ => double::encode(number, &digits.as_f64().context("a number is out of range")?, out),
        },
        Value::String(text) => string::encode(number, text, out),
        Value::Object(_) => bytes::encode(number, &message(value)?, out),
        Value::Array(_) => bail!("field {number} has an array in an array, which protobuf cannot carry"),
    }
    Ok(())
}

/// Whether two answers' payloads say the same. JSON that a database has stored may come back in another layout.
pub(crate) fn is_same(encoding: Encoding, one: &[u8], other: &[u8]) -> bool {
    let read =
        |bytes: &[u8]| serde_json::from_slice::<Value>(if bytes.is_empty() { b"{}" } else { bytes }).ok();
    one == other || (encoding == Encoding::Json && read(one).is_some_and(|one| Some(one) == read(other)))
}

/// A payload on one line of limited length, with nothing in it that a terminal would obey.
pub(crate) fn show(encoding: Encoding, payload: &[u8]) -> String {
    const MAX_CHARS: usize = 300;
    let text = match encoding {
        Encoding::Json if payload.is_empty() => "{}".into(),
        Encoding::Json => String::from_utf8_lossy(payload).replace(char::is_control, " "),
        Encoding::Protobuf => format!("\"{}\"", payload.escape_ascii()),
    };
    match text.char_indices().nth(MAX_CHARS) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text,
    }
}
