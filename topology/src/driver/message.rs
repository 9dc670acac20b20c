//! A record on a topic, as a test sees and writes it.

use sagastream_proto::Envelope;

/// A message to or from a saga.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message {
    pub topic: String,
    pub envelope: Envelope<'static>,
}

impl Message {
    /// A reply to this command, as its participant would send it.
    #[track_caller]
    pub fn answer(&self, kind: &str) -> Self {
        let command = &self.envelope;
        let Some(topic) = command.reply_to.as_deref() else {
            panic!("{} is not a command, so it has no answer", command.kind)
        };
        let envelope = Envelope {
            encoding: command.encoding,
            message_id: format!("{kind}-to-{}", command.message_id).into(),
            kind: kind.to_owned().into(),
            saga_id: command.saga_id.clone(),
            causation_id: Some(command.message_id.clone()),
            ..Envelope::default()
        };
        Self { topic: topic.into(), envelope }
    }

    pub fn with_payload(self, payload: impl AsRef<[u8]>) -> Self {
        self.with(|envelope| envelope.payload = payload.as_ref().to_vec().into())
    }

    pub fn with_reason(self, reason: &str) -> Self {
        self.with(|envelope| envelope.reason = Some(reason.to_owned().into()))
    }

    /// Changes any field.
    pub fn with(mut self, change: impl FnOnce(&mut Envelope<'static>)) -> Self {
        change(&mut self.envelope);
        self
    }

    /// The payload, if it is JSON.
    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_slice(&self.envelope.payload).expect("the payload should be JSON")
    }
}
