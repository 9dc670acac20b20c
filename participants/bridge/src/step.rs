//! A step's intents, as calls to its API.

use crate::client::{Client, Response, key};
use crate::file::Purpose;
use crate::ledger;
use crate::plan::{Call, StepPlan};
use crate::secrets::Secrets;
use crate::template::Values;
use sagastream_kit::{
    Database, Encoding, Error, Found, Message, Outcome, OutsideStep, Result, TRACEPARENT_HEADER, Transaction,
    Types,
};
use sagastream_proto::Intent;
use std::sync::Arc;

pub(crate) struct HttpStep {
    pub(crate) plan: StepPlan,
    pub(crate) client: Client,
    pub(crate) secrets: Arc<Secrets>,
    pub(crate) database: Database,
}

fn fill(call: &Call, command: &Message, kept: Option<&[u8]>) -> Result<reqwest::Request> {
    let values = Values { command: command.envelope(), key: key(command, Purpose::Do), kept };
    let purpose = call.request.purpose.name();
    let unfillable = |why| Error::unreadable(format!("cannot make the `{purpose}`: {why}"));
    let mut request = call.request.fill(&values).map_err(unfillable)?;
    if let Some(trace) = command.trace() {
        request.headers_mut().insert(TRACEPARENT_HEADER, trace.to_string().parse().map_err(Error::failed)?);
    }
    Ok(request)
}

impl HttpStep {
    /// Makes a call and reads its response. An error says which call it was, and under which key.
    async fn call<T>(
        &self,
        call: &Call,
        command: &Message,
        kept: Option<&[u8]>,
        read: impl FnOnce(&Response) -> Result<T>,
    ) -> Result<T> {
        let purpose = call.request.purpose;
        let (request, key) = (fill(call, command, kept)?, key(command, purpose));
        let context = |error: &dyn std::fmt::Display| {
            format!("the `{}` of {} (Idempotency-Key {key}): {error}", purpose.name(), command.step_key())
        };
        if !call.idempotent && !ledger::claim(&self.database, command, purpose).await? {
            return Err(Error::unavailable(context(&"it may have had its effect, so it is not sent again")));
        }
        let sent = self.client.send(request, &key, &self.secrets).await;
        let may_have_acted = match &sent {
            Ok(response) => response.status == 409 || !(400..500).contains(&response.status),
            Err(silence) => silence.maybe_delivered,
        };
        let (result, wait) = match sent {
            Ok(response) => (read(&response), response.retry_after),
            Err(silence) => (Err(silence.error), silence.wait),
        };
        if result.is_err() && !call.idempotent && !may_have_acted {
            ledger::release(&self.database, command, purpose).await?;
        }
        result.map_err(|error| match (&error, wait) {
            (Error::Failed(_), _) => Error::failed(context(&error)),
            (_, Some(wait)) => Error::unavailable_for(context(&error), wait),
            (_, None) => Error::unavailable(context(&error)),
        })
    }

    /// What the `do`'s response gave. A step that an operator settled had no response, and is looked up.
    async fn kept(&self, command: &Message) -> Result<Option<Vec<u8>>> {
        if let Some(kept) = ledger::kept(&self.database, command).await? {
            return Ok(Some(kept));
        }
        Ok(match self.look_up(command).await? {
            Found::Outcome(Outcome::Applied(kept)) => Some(kept),
            Found::Barred => None,
            _ => Some(b"{}".into()),
        })
    }
}

impl OutsideStep for HttpStep {
    fn types(&self) -> Types {
        self.plan.types
    }

    /// Tries out every request, so that nothing is done that could not be looked up or undone.
    fn check(&self, command: &Message) -> Result<()> {
        if command.envelope().encoding != Encoding::Json {
            return Err(Error::unreadable("the bridge reads JSON, not protobuf"));
        }
        let StepPlan { apply, look_up, void, undo, .. } = &self.plan;
        let mut calls = [look_up, void, undo].into_iter().flatten();
        if command.envelope().intent == Some(Intent::Do) {
            fill(apply, command, None)?;
        }
        calls.try_for_each(|call| fill(call, command, None).map(drop))
    }

    async fn apply(&self, command: &Message) -> Result<Outcome> {
        let call = &self.plan.apply;
        self.call(call, command, None, |response| call.reading.of_do(response, &self.secrets)).await
    }

    async fn look_up(&self, command: &Message) -> Result<Found> {
        let Some(call) = &self.plan.look_up else { return Ok(Found::Nothing) };
        self.call(call, command, None, |response| call.reading.of_look_up(response, &self.secrets)).await
    }

    async fn void(&self, command: &Message) -> Result<Found> {
        if let Some(call) = &self.plan.void {
            let read = |response: &Response| call.reading.of_void(response, &self.secrets);
            match self.call(call, command, None, read).await? {
                Found::Nothing => {}
                found => return Ok(found),
            }
        }
        if self.plan.look_up.is_none() {
            // "Nothing" would count as blocked, and no look-up could find a late effect. So the step
            // stays open until its `do` has an outcome.
            return Err(Error::unavailable(format!("{} waits for its `do`'s outcome", command.step_key())));
        }
        self.look_up(command).await
    }

    async fn undo(&self, command: &Message) -> Result<()> {
        let Some(call) = &self.plan.undo else {
            // The saga's file declares no undo, or it would have been required.
            return Err(Error::unreadable("this step has no `undo`"));
        };
        let Some(kept) = self.kept(command).await? else { return Ok(()) };
        self.call(call, command, Some(&kept), |response| call.reading.expect_success(response)).await
    }

    async fn record(
        &self,
        tx: &mut Transaction,
        applied: &[(&Message, &[u8])],
        _: &[&Message],
    ) -> Result<()> {
        if self.plan.undo.is_some() && !applied.is_empty() {
            ledger::keep(tx, applied);
        }
        Ok(())
    }
}
