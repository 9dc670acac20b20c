//! One case's conversation with the participant.

use crate::case::{self, Case};
use crate::command::{Age, Command, Delivery};
use crate::effect::Effect;
use crate::fault::{Fault, Occasion};
use crate::report::{Finding, Stage, Verdict};
use crate::row::{self, Row};
use crate::sample::{self, Input};
use crate::trial::Trial;
use crate::wire::{Wire, mentions};
use rdkafka::message::{Message, OwnedMessage};
use sagastream_proto::protocol::Answer;
use sagastream_proto::{Encoding, Envelope, Intent, Timestamp};
use sagastream_transport::{DeadLetter, encoding_of};
use std::time::Duration;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout_at};

/// Between a `StillWorking` and the same command again.
const PAUSE: Duration = Duration::from_millis(250);

pub(crate) enum Stop {
    Fault(Fault),
    /// Kafka did not take a command, which says nothing of the participant.
    Unsent(anyhow::Error),
}

impl From<Fault> for Stop {
    fn from(fault: Fault) -> Self {
        Self::Fault(fault)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Progress {
    Unanswered,
    /// It was answered `StillWorking`, and is to be sent again.
    Working,
    Closed,
}

struct Sent {
    id: String,
    partition: u32,
    occasion: Occasion,
    due: Option<Answer>,
    progress: Progress,
}

pub(crate) struct Session<'a> {
    trial: &'a Trial<'a>,
    wire: &'a Wire,
    saga_id: String,
    input: &'a Input,
    began: Timestamp,
    heard: watch::Receiver<Vec<OwnedMessage>>,
    /// How many of the records that were heard it has looked at.
    seen: usize,
    sent: Vec<Sent>,
    row: Row,
    cause: Option<Command>,
    /// The payload of the first success.
    success: Option<Vec<u8>>,
    effect: Effect,
    transcript: Vec<String>,
}

impl<'a> Session<'a> {
    pub(crate) fn new(
        trial: &'a Trial<'a>,
        wire: &'a Wire,
        saga_id: String,
        input: &'a Input,
        row: Row,
    ) -> Self {
        Self {
            trial,
            wire,
            saga_id,
            input,
            began: Timestamp::now(),
            heard: wire.heard(),
            seen: 0,
            sent: Vec::new(),
            row,
            cause: None,
            success: None,
            effect: Effect::None,
            transcript: Vec::new(),
        }
    }

    /// Runs the case, and takes back what it can.
    pub(crate) async fn run(mut self, case: &Case) -> Finding {
        let mut verdict = self.judge(case).await;
        if let Some(reversal) = self.effect.reversal().filter(|it| self.trial.contract.takes(it.intent)) {
            let tidied = self.play(reversal, Stage::Tidying).await;
            if let (Verdict::Passed, Err(failure)) = (&verdict, tidied) {
                verdict = failure;
            }
        }
        Finding {
            name: case.name.clone(),
            verdict,
            remnant: self.effect.remnant().filter(|_| self.trial.contract.has_effect()),
            saga_id: self.saga_id,
            payload: sample::show(Encoding::Json, self.input.text.as_bytes()),
            transcript: self.transcript,
        }
    }

    async fn judge(&mut self, case: &Case) -> Verdict {
        let played = async {
            for (commands, stage) in [(&case.set_up, Stage::SettingUp), (&case.subject, Stage::Testing)] {
                for &command in commands {
                    self.play(command, stage).await?;
                }
            }
            if self.row.age() == Age::Purged {
                // The participant may delete such a row at any moment.
                return Ok(());
            }
            // Only a `do` tells every state of the row from having none.
            self.play(Command::DO.aged(self.row.age()), Stage::Testing).await
        };
        played.await.err().unwrap_or(Verdict::Passed)
    }

    async fn play(&mut self, command: Command, stage: Stage) -> Result<(), Verdict> {
        let cell = case::cell(self.row.state(), command.aged(Age::Fresh));
        self.exchange(command, self.trial.settings.patience).await.map_err(|stop| match stop {
            Stop::Fault(fault) => Verdict::Failed { fault, stage, cell },
            Stop::Unsent(error) => Verdict::Unsent(format!("{error:#}")),
        })
    }

    /// Whether anything at all has come back.
    pub(crate) fn has_heard(&self) -> bool {
        self.heard.borrow().iter().any(|record| self.is_own(record))
    }

    /// Sends the command, and waits until each copy has its outcome. After a wrong answer it still waits for the
    /// others, since they may tell of an effect to take back.
    pub(crate) async fn exchange(&mut self, command: Command, patience: Duration) -> Result<(), Stop> {
        let occasion = Occasion { command, row: self.row.state(), cause: self.cause };
        let due = self.row.take(command);
        if self.row.state().is_none() || self.row.state() != occasion.row {
            self.cause = Some(command);
        }
        let first = self.sent.len();
        let mut partitions = match command.delivery {
            Delivery::AtOnce => self.wire.spread(),
            _ => vec![self.wire.home(&self.saga_id)],
        };
        let (mut fault, mut deadline) = (None, None);
        loop {
            self.send(occasion, due, &partitions).await.map_err(Stop::Unsent)?;
            let deadline = *deadline.get_or_insert_with(|| Instant::now() + patience);
            let mut stale = None;
            while self.sent[first..].iter().any(|sent| sent.progress == Progress::Unanswered) {
                let Ok(record) = timeout_at(deadline, self.next_record()).await else {
                    return Err(fault.unwrap_or_else(|| self.overdue(first, stale, patience)).into());
                };
                match self.take(&record, first) {
                    Ok(earlier) => stale = earlier.or(stale),
                    Err(found) => _ = fault.get_or_insert(found),
                }
            }
            let working = self.sent[first..].iter_mut().filter(|sent| sent.progress == Progress::Working);
            partitions.clear();
            for sent in working {
                sent.progress = Progress::Closed;
                partitions.push(sent.partition);
            }
            if partitions.is_empty() {
                return fault.map_or(Ok(()), |fault| Err(fault.into()));
            } else if Instant::now() + 2 * PAUSE > deadline {
                return Err(fault.unwrap_or_else(|| Fault::always_working(command, patience)).into());
            }
            sleep(PAUSE).await;
        }
    }

    /// `stale` is the `causationId` of an answer to an earlier command that came in the meantime.
    fn overdue(&self, first: usize, stale: Option<String>, patience: Duration) -> Fault {
        let command = self.sent[first].occasion.command;
        let was_resent =
            self.sent[first..].iter().skip(1).any(|it| it.partition == self.sent[first].partition);
        match stale {
            Some(id) => Fault::wrong_cause(Some(&id)),
            None if was_resent && command.delivery != Delivery::AtOnce => {
                Fault::always_working(command, patience)
            }
            None => Fault::silence(command, patience),
        }
    }

    async fn send(
        &mut self,
        occasion: Occasion,
        due: Option<Answer>,
        partitions: &[u32],
    ) -> anyhow::Result<()> {
        let command = occasion.command;
        let copies: Vec<_> =
            partitions.iter().map(|&partition| (partition, self.envelope(command))).collect();
        let progress = if due.is_some() { Progress::Unanswered } else { Progress::Closed };
        self.sent.extend(copies.iter().map(|(partition, envelope)| Sent {
            id: envelope.message_id.to_string(),
            partition: *partition,
            occasion,
            due,
            progress,
        }));
        self.transcript
            .push(format!("sent {command}, as {}", self.trial.contract.command_type(command.intent)));
        if command.delivery == Delivery::Aborted {
            return self.wire.send_aborted(copies[0].0, &copies[0].1).await;
        }
        self.effect.sent(command);
        self.wire.send(&copies).await
    }

    fn app(&self, command: Command) -> String {
        self.trial.app() + if command.delivery == Delivery::OtherApp { "-other" } else { "" }
    }

    fn envelope(&self, command: Command) -> Envelope<'a> {
        let (contract, input) = (self.trial.contract, self.input);
        // As when an operator retries a step under a fresh key.
        let generation = if command.delivery == Delivery::OtherKey { "#2" } else { "" };
        // The event that a step judges comes only with its `do`.
        let results =
            input.results.iter().filter(|it| command.intent == Intent::Do || it.step != contract.step());
        Envelope {
            encoding: self.trial.settings.encoding,
            message_id: self.trial.message_id().into(),
            kind: contract.command_type(command.intent).into(),
            saga_id: self.saga_id.clone().into(),
            occurred_at: Some(Timestamp::now()),
            app: Some(self.app(command).into()),
            intent: Some(command.intent),
            idempotency_key: Some(format!("{}/{}{generation}", self.saga_id, contract.step()).into()),
            first_sent_at: Some(row::before(self.began, command.age)),
            reply_to: Some(self.wire.replies_topic.as_str().into()),
            applied: command.applied,
            results: results.cloned().collect(),
            payload: input.payload.as_slice().into(),
            ..Envelope::default()
        }
    }

    fn is_own(&self, record: &OwnedMessage) -> bool {
        mentions(record, &self.saga_id) || self.sent.iter().any(|sent| mentions(record, &sent.id))
    }

    async fn next_record(&mut self) -> OwnedMessage {
        loop {
            let next = self.heard.borrow_and_update().get(self.seen).cloned();
            self.seen += usize::from(next.is_some());
            match next {
                Some(record) if self.is_own(&record) => return record,
                Some(_) => {}
                None => self.heard.changed().await.expect("the wire outlives its sessions"),
            }
        }
    }

    /// Checks a record. The commands from `first` on are awaited. If it answers one that already had its
    /// answer, which is allowed, this returns that command's id.
    fn take(&mut self, record: &OwnedMessage, first: usize) -> Result<Option<String>, Fault> {
        let (index, reply) = self.read(record, first).inspect_err(|_| {
            // There is no telling which command it was for.
            self.sent.iter_mut().for_each(|sent| sent.progress = Progress::Closed);
        })?;
        let contract = self.trial.contract;
        let is = |answer| reply.kind == contract.answer_type(answer);
        let sent = &mut self.sent[index];
        let is_awaited = sent.progress == Progress::Unanswered;
        if is_awaited {
            sent.progress = if is(Answer::StillWorking) { Progress::Working } else { Progress::Closed };
        }
        if is_awaited || sent.due.is_none() {
            self.effect.answered(sent.occasion.command, is);
        }
        self.check(index, &reply)?;
        Ok((!is_awaited).then(|| self.sent[index].id.clone()))
    }

    /// The answer, and the index of the command that it answers.
    fn read<'r>(&mut self, record: &'r OwnedMessage, first: usize) -> Result<(usize, Envelope<'r>), Fault> {
        let (encoding, value) = (encoding_of(record), record.payload().unwrap_or_default());
        if record.topic() != self.wire.replies_topic {
            self.transcript.push(format!("came a dead letter on {}", record.topic()));
            let attempt = serde_json::from_slice(value).ok().and_then(|mut it: DeadLetter| it.attempts.pop());
            let error = attempt.map_or_else(|| sample::show(Encoding::Json, value), |attempt| attempt.error);
            return Err(Fault::dead_letter(self.sent[first].occasion.command, &error));
        }
        let reply = Envelope::decode(encoding, value).map_err(|error| {
            self.transcript.push(format!("came {}", sample::show(encoding, value)));
            Fault::unreadable(&error.to_string())
        })?;
        let reason = reply.reason.as_ref().map(|reason| format!(" {reason:?}")).unwrap_or_default();
        self.transcript.push(format!(
            "came {} {}{reason}",
            reply.kind.escape_debug(),
            sample::show(encoding, &reply.payload)
        ));
        let cause = reply.causation_id.as_deref().filter(|id| !id.is_empty());
        let index = self.sent.iter().position(|sent| Some(sent.id.as_str()) == cause);
        Ok((index.ok_or_else(|| Fault::wrong_cause(cause))?, reply))
    }

    fn check(&mut self, index: usize, reply: &Envelope<'_>) -> Result<(), Fault> {
        let Sent { occasion, due, .. } = self.sent[index];
        let (contract, encoding) = (self.trial.contract, self.trial.settings.encoding);
        let due = due.ok_or_else(Fault::read_aborted)?;
        let app = self.app(occasion.command);
        if reply.saga_id != self.saga_id {
            return Err(Fault::wrong_field("sagaId", &self.saga_id, Some(&reply.saga_id)));
        } else if reply.app.as_deref() != Some(&app) {
            return Err(Fault::wrong_field("app", &app, reply.app.as_deref()));
        } else if reply.encoding != encoding {
            return Err(Fault::wrong_encoding(encoding));
        } else if reply.kind == contract.answer_type(Answer::StillWorking) {
            return Ok(());
        } else if reply.kind != contract.answer_type(due) {
            return Err(Fault::wrong_type(occasion, due, contract.answer_type(due), &reply.kind));
        } else if due != Answer::Success {
            return Ok(());
        }
        let first = self.success.get_or_insert_with(|| reply.payload.to_vec());
        if sample::is_same(encoding, first, &reply.payload) {
            return Ok(());
        }
        let [first, now] = [first, &*reply.payload].map(|payload| sample::show(encoding, payload));
        Err(Fault::other_payload(occasion.command, &first, &now))
    }
}
