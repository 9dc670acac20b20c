//! Questions for the owner of one saga. A worker only copies the saga: it is put into words elsewhere.

use super::Question;
use crate::api::failure::Failure;
use crate::{Instance, NamedPayload, Payloads, SagaDetail};
use axum::http::StatusCode;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use sagastream_processor::Sagas;
use sagastream_proto::{Encoding, Envelope, Timestamp};
use sagastream_topology::{Explanation, Held, Holdings, Input, Prospect, Rejection, Saga, Status};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use std::time::Duration;

/// A cancel or an event may follow its start's 202 at once, so it waits this long for the start to be applied.
const START_GRACE: Duration = Duration::from_secs(1);

/// A saga as its owner tells it. The participants' health goes between its explanation and the advice.
#[derive(Serialize, Deserialize)]
pub(crate) struct Told {
    pub saga: SagaDetail,
    pub advice: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Describe {
    pub id: String,
}

/// Asks for the payloads.
#[derive(Serialize, Deserialize)]
pub(crate) struct Reveal {
    pub id: String,
}

/// A request or an operation, as it goes to Kafka.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Message {
    pub saga_id: String,
    pub is_start: bool,
    pub is_operation: bool,
    pub record: Box<RawValue>,
}

/// Asks whether the message would be refused. The answer has the saga if it has had the message already.
#[derive(Serialize, Deserialize)]
pub(crate) struct Rehearse(pub Message);

/// The same, after waiting for the message to be applied or to become useless, and after a start for the saga to
/// come to rest.
#[derive(Serialize, Deserialize)]
pub(crate) struct Follow {
    pub message: Message,
    pub patience: Duration,
}

impl Told {
    fn new(sagas: &Sagas, id: &str, saga: &Saga) -> Self {
        let (machine, now) = (sagas.machine(), Timestamp::now());
        let description = machine.describe(id, saga);
        let Explanation { situation, advice } = machine.explain(saga, &description, now);
        let saga = SagaDetail {
            explanation: situation,
            description,
            label: saga.standing().and_then(|standing| machine.label(standing)),
            actions: machine.actions(id, saga, now),
            participants: Vec::new(),
            trace_id: saga.trace().map(|trace| trace.trace_id_hex()),
        };
        Self { saga, advice }
    }

    pub(crate) fn is_at_rest(&self) -> bool {
        is_at_rest(self.saga.description.status)
    }
}

/// Ended or parked.
fn is_at_rest(status: Status) -> bool {
    !matches!(status, Status::Running | Status::Compensating)
}

async fn copy(processor: &Instance, id: &str) -> Result<Option<Saga>, String> {
    processor.read(id, |_, saga| saga.cloned()).await.map_err(|unavailable| unavailable.to_string())
}

/// Waits until `holds`, for `patience` at most, and gives the saga as it then is.
async fn copy_once(
    processor: &Instance,
    id: &str,
    patience: Duration,
    mut holds: impl FnMut(&Sagas, &Saga) -> bool + Send + 'static,
) -> Result<Option<Saga>, String> {
    let see = move |sagas: &Sagas, saga: Option<&Saga>| {
        saga.filter(|it| it.has_started() && holds(sagas, it)).cloned()
    };
    match processor.watch(id, patience, see).await {
        Ok(Some(saga)) => Ok(Some(saga)),
        _ => copy(processor, id).await,
    }
}

impl Question for Describe {
    const PATH: &str = "/internal/v1/describe";
    type Answer = Option<Told>;

    async fn answer(&self, processor: &Instance) -> Result<Self::Answer, String> {
        Ok(copy(processor, &self.id).await?.map(|saga| Told::new(&processor.machine(), &self.id, &saga)))
    }
}

impl Question for Reveal {
    const PATH: &str = "/internal/v1/reveal";
    type Answer = Option<Payloads>;

    async fn answer(&self, processor: &Instance) -> Result<Self::Answer, String> {
        Ok(copy(processor, &self.id).await?.map(|saga| {
            let Holdings { encoding, parts, results, events } = processor.machine().machine().holdings(&saga);
            let [parts, results, events] =
                [parts, results, events].map(|all| all.into_iter().map(show).collect());
            Payloads { encoding, parts, results, events }
        }))
    }
}

fn show(Held { name, encoding, bytes }: Held) -> NamedPayload {
    let text = (encoding == Encoding::Json).then(|| String::from_utf8_lossy(&bytes).into_owned());
    NamedPayload { name, base64: text.is_none().then(|| BASE64_STANDARD.encode(bytes)), text }
}

impl Message {
    /// Whether the saga has had it already. Fails if it would be refused, or of no use.
    pub(crate) fn rehearse(&self, sagas: &Sagas, saga: Option<&Saga>) -> Result<bool, Failure> {
        if !self.is_start && !saga.is_some_and(Saga::has_started) {
            return Err(Failure::no_such_saga());
        }
        let envelope =
            Envelope::decode(Encoding::Json, self.record.get().as_bytes()).map_err(Failure::bad_request)?;
        let input = if self.is_operation { Input::Operation(&envelope) } else { Input::Request(&envelope) };
        match sagas.machine().rehearse(&self.saga_id, saga, input, Timestamp::now()) {
            Prospect::Effective => Ok(false),
            Prospect::Repeat => Ok(true),
            Prospect::Futile(reason) => Err(Failure::new(StatusCode::CONFLICT, reason)),
            Prospect::Rejected(rejection) => Err(Failure::new(status_of(&rejection), rejection)),
        }
    }

    fn verdict(&self, sagas: &Sagas, saga: Option<Saga>) -> Result<Option<Told>, Failure> {
        let is_applied = self.rehearse(sagas, saga.as_ref())?;
        Ok(saga.filter(|_| is_applied).map(|saga| Told::new(sagas, &self.saga_id, &saga)))
    }
}

/// A conflict is a refusal that depends on how the saga stands.
fn status_of(rejection: &Rejection) -> StatusCode {
    use Rejection::{
        AlreadyEnded, Conflict, NoRoom, NothingToResolve, NothingToRetry, TooLarge, UnknownVersion,
    };
    match rejection {
        Conflict | NothingToRetry | NothingToResolve(_) | AlreadyEnded | UnknownVersion(_) => {
            StatusCode::CONFLICT
        }
        TooLarge { .. } | NoRoom { .. } => StatusCode::PAYLOAD_TOO_LARGE,
        _ => StatusCode::UNPROCESSABLE_ENTITY,
    }
}

impl Question for Rehearse {
    const PATH: &str = "/internal/v1/rehearse";
    type Answer = Result<Option<Told>, Failure>;

    async fn answer(&self, processor: &Instance) -> Result<Self::Answer, String> {
        let (message, grace) = (&self.0, self.patience());
        let saga = if grace.is_zero() {
            copy(processor, &message.saga_id).await?
        } else {
            copy_once(processor, &message.saga_id, grace, |_, _| true).await?
        };
        Ok(message.verdict(&processor.machine(), saga))
    }

    fn patience(&self) -> Duration {
        if self.0.is_start || self.0.is_operation { Duration::ZERO } else { START_GRACE }
    }
}

impl Question for Follow {
    const PATH: &str = "/internal/v1/follow";
    type Answer = Result<Option<Told>, Failure>;

    async fn answer(&self, processor: &Instance) -> Result<Self::Answer, String> {
        let (message, mut is_applied) = (self.message.clone(), false);
        let is_decided = move |sagas: &Sagas, saga: &Saga| {
            if !is_applied {
                let Ok(has_had_it) = message.rehearse(sagas, Some(saga)) else { return true };
                is_applied = has_had_it;
            }
            is_applied && (!message.is_start || is_at_rest(saga.status()))
        };
        let saga = copy_once(processor, &self.message.saga_id, self.patience, is_decided).await?;
        Ok(self.message.verdict(&processor.machine(), saga))
    }

    fn patience(&self) -> Duration {
        self.patience
    }
}
