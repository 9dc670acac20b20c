//! A whole run: every case, most of them side by side.

use crate::case::{self, Case};
use crate::command::Command;
use crate::report::{Finding, Report};
use crate::row::Row;
use crate::sample::{Input, Sample};
use crate::session::{Session, Stop};
use crate::wire::Wire;
use anyhow::{Context, Result, bail, ensure};
use futures_util::future::join_all;
use sagastream_proto::{Encoding, Intent};
use sagastream_topology::{Contract, Definition};
use sagastream_transport::KafkaSettings;
use std::time::Duration;

/// How long to wait for a participant that is in no group that we can see. One that is starting needs as long.
const UNSEEN_PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone, Debug)]
pub struct Settings {
    pub kafka: KafkaSettings,
    pub encoding: Encoding,
    /// What the business accepts.
    pub accepted: Sample,
    /// What it refuses. Without one, the cells of a refused row are not tried.
    pub refused: Option<Sample>,
    /// The first case's `{{number}}`. By default it is random, and fits 32 bits.
    pub first_number: Option<u32>,
    /// How long one command may take to be answered.
    pub patience: Duration,
}

/// The cases for one step, ready to be run.
pub struct Trial<'a> {
    pub(crate) contract: Contract<'a>,
    pub(crate) settings: Settings,
    /// Eight hex digits that set this run's ids apart.
    tag: String,
    /// A case has no input if it needs a sample that was not given.
    cases: Vec<(Case, Option<Input>)>,
}

impl<'a> Trial<'a> {
    /// Checks the step's name and the samples. Sends nothing.
    pub fn new(definition: &'a Definition, step: &str, settings: Settings) -> Result<Self> {
        let contract =
            definition.contracts().find(|contract| contract.step() == step).with_context(|| {
                let known: Vec<_> = definition.contracts().map(Contract::step).collect();
                let saga = definition.name();
                format!(
                    "the saga `{saga}` has no step {step:?} with a participant. It has: {}",
                    known.join(", ")
                )
            })?;
        for sample in [&settings.accepted].into_iter().chain(&settings.refused) {
            if let Some(stray) = sample.results.keys().find(|name| contract.results().all(|it| it != *name)) {
                bail!("step `{step}` takes no result of {stray:?}");
            } else if let Some(name) = contract.results().find(|name| !sample.results.contains_key(*name)) {
                bail!("step `{step}` takes the result of `{name}`: give it as --result '{name}={{...}}'");
            }
        }
        let first_number =
            settings.first_number.unwrap_or_else(|| fastrand::u32(1_000_000_000..2_000_000_000));
        let mut trial =
            Self { contract, settings, tag: format!("{:08x}", fastrand::u32(..)), cases: Vec::new() };
        for (case, number) in case::all(contract).into_iter().zip(u64::from(first_number)..) {
            let Settings { accepted, refused, encoding, .. } = &trial.settings;
            let (sample, option) =
                if case.is_refused { (refused.as_ref(), "--refused") } else { (Some(accepted), "--payload") };
            let input =
                sample.map(|sample| sample.fill(*encoding, number, &trial.saga_id(trial.cases.len())));
            trial.cases.push((case, input.transpose().with_context(|| format!("cannot use {option}"))?));
        }
        Ok(trial)
    }

    /// What a run will do to the participant's business, for the user to agree to.
    pub fn warning(&self) -> String {
        let (step, participant) = (self.contract.step(), self.contract.participant());
        let times = self.cases.iter().filter(|(case, _)| case.applies()).count();
        let afterwards = match (self.contract.has_effect(), self.contract.takes(Intent::Undo)) {
            (false, _) => "The step is read-only, so nothing is undone.",
            (true, false) => "The step has no undo, so EVERY ONE STAYS.",
            (true, true) => "Each is then undone, and any that is not is listed.",
        };
        format!(
            "This causes REAL EFFECTS. The participant `{participant}` on {} will carry out step `{step}` {times} \
             times, or more if it is faulty.\n{afterwards} The commands' `app` is {}, and each `sagaId` begins so.\n",
            self.settings.kafka.brokers(),
            self.app(),
        )
    }

    /// Fails, having made no effect, if Kafka, a topic or the participant is not there.
    pub async fn run(&self) -> Result<Report> {
        let wire = Wire::connect(&self.settings.kafka, self.contract.participant(), &self.tag).await?;
        let cases = async {
            if wire.readers == 0 {
                self.knock(&wire).await?;
            }
            Ok(Report::new(self.contract, self.run_cases(&wire).await, wire.readers))
        };
        tokio::select! {
            report = cases => report,
            never = wire.listen() => match never {},
        }
    }

    async fn run_cases(&self, wire: &Wire) -> Vec<Finding> {
        let run = async |index: usize| {
            let (case, input) = &self.cases[index];
            let Some(input) = input else { return Finding::without_sample(case) };
            Session::new(self, wire, self.saga_id(index), input, Row::absent(case.is_refused)).run(case).await
        };
        let (races, others): (Vec<_>, Vec<_>) =
            (0..self.cases.len()).partition(|&index| self.cases[index].0.is_race());
        let mut findings = join_all(others.into_iter().map(&run)).await;
        // Copies meet only in instances that have nothing else to do, so races take turns. A participant that
        // has already failed is spared that, since each turn could cost it a whole timeout.
        let at_a_time = if findings.iter().any(Finding::has_failed) { races.len().max(1) } else { 1 };
        for turn in races.chunks(at_a_time) {
            findings.extend(join_all(turn.iter().copied().map(&run)).await);
        }
        findings
    }

    /// Kafka does not show every kind of consumer, so this asks. A `do` would wait in the topic, and be applied
    /// whenever the participant starts: only a step with no effect is sent one.
    async fn knock(&self, wire: &Wire) -> Result<()> {
        let input = self.cases.iter().find_map(|(_, input)| input.as_ref()).expect("`do` is always tried");
        let mut session = Session::new(self, wire, self.saga_id(self.cases.len()), input, Row::absent(false));
        let command = case::harmless(self.contract).unwrap_or(Command::DO);
        let patience = self.settings.patience.min(UNSEEN_PATIENCE);
        if let Err(Stop::Unsent(error)) = session.exchange(command, patience).await {
            return Err(error);
        }
        ensure!(
            session.has_heard(),
            "no consumer group reads {}, and a `{command}` sent there had no answer in {} s: start the participant",
            wire.commands_topic,
            patience.as_secs()
        );
        Ok(())
    }

    /// No processor has this name, so each skips the answers.
    pub(crate) fn app(&self) -> String {
        format!("conform-{}", self.tag)
    }

    /// All have one length, so that none is part of another.
    fn saga_id(&self, index: usize) -> String {
        format!("{}-{index:02}", self.app())
    }

    /// A UUID, as the processor's are, that begins with the tag.
    pub(crate) fn message_id(&self) -> String {
        format!("{}{}", self.tag, &uuid::Uuid::new_v4().to_string()[self.tag.len()..])
    }
}
