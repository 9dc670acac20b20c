//! A bridge's file, checked against its saga and its environment.

use crate::answer::Reading;
use crate::file::{File, Flaw, Purpose, RequestTable, StepTable, flaw, given};
use crate::reader::Reader;
use crate::request::Request;
use crate::secrets::Secrets;
use anyhow::Context;
use reqwest::Method;
use sagastream_kit::Types;
use sagastream_proto::Intent;
use sagastream_proto::protocol::Answer;
use sagastream_topology::{Contract, Definition, DefinitionError};
use std::fmt;
use std::path::Path;
use std::time::Duration;
use toml::Spanned;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);

/// One participant's steps, and the HTTP requests that carry them out. It prints as a summary, with no secret.
pub struct Bridge {
    pub(crate) participant: String,
    pub(crate) timeout: Duration,
    pub(crate) steps: Vec<StepPlan>,
    pub(crate) secrets: Secrets,
}

pub(crate) struct StepPlan {
    name: String,
    pub(crate) types: Types,
    pub(crate) apply: Call,
    pub(crate) look_up: Option<Call>,
    pub(crate) void: Option<Call>,
    pub(crate) undo: Option<Call>,
}

pub(crate) struct Call {
    pub(crate) request: Request,
    pub(crate) reading: Reading,
    /// Whether it may be sent again when its outcome is unknown.
    pub(crate) idempotent: bool,
}

type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;

impl Bridge {
    /// Reads a bridge's file and the saga's that it names. `environment` gives a variable's value.
    pub fn read(path: &Path, environment: Environment<'_>) -> anyhow::Result<Self> {
        let text =
            std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
        let located = |Flaw { offset, problem, remedy }| {
            let line = 1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count();
            DefinitionError { file: path.display().to_string(), line, problem, remedy }
        };
        let file = File::parse(&text).map_err(located)?;
        let saga_path = path.with_file_name(file.saga.get_ref());
        let saga = std::fs::read_to_string(&saga_path).map_err(|error| {
            let problem = format!("cannot read {}: {error}", saga_path.display());
            located(flaw(
                file.saga.span(),
                problem,
                "give the path of the saga's file, from this file's folder",
            ))
        })?;
        let saga = Definition::from_toml(&saga_path.display().to_string(), &saga)?;
        Ok(Self::plan(&file, &saga, environment).map_err(located)?)
    }

    fn plan(file: &File, saga: &Definition, environment: Environment<'_>) -> Result<Self, Flaw> {
        let (mut secrets, mut steps) = (Secrets::default(), Vec::<StepPlan>::new());
        let contracts = contracts(file, saga)?;
        for ((name, table), &contract) in file.step.iter().zip(&contracts) {
            let (secrets, shared_headers) = (&mut secrets, &file.headers);
            let reader =
                Reader { environment, secrets, shared_headers, results: Vec::new(), kept: Vec::new() };
            let step = StepPlan::new(reader, contract, table)?;
            let is_shared = |kind: &&&str| steps.iter().any(|other| other.types.commands.contains(kind));
            if let Some(kind) = step.types.commands.iter().find(is_shared) {
                let problem = format!("two steps send {kind}, so their commands cannot be told apart");
                return Err(flaw(name.span(), problem, "give each its own types in the saga's file"));
            }
            steps.push(step);
        }
        let timeout = file.timeout.as_ref().map_or(Ok(DEFAULT_TIMEOUT), timeout)?;
        Ok(Self { participant: contracts[0].participant().into(), timeout, steps, secrets })
    }
}

/// Of the file's steps, which must be all of one participant's.
fn contracts<'a>(file: &File, saga: &'a Definition) -> Result<Vec<Contract<'a>>, Flaw> {
    let mut contracts = Vec::<Contract<'_>>::new();
    for name in file.step.keys() {
        let contract =
            saga.contracts().find(|contract| contract.step() == name.get_ref()).ok_or_else(|| {
                let names: Vec<_> = saga.contracts().map(Contract::step).collect();
                let problem = format!("the saga has no step {:?} with a participant", name.get_ref());
                flaw(name.span(), problem, format!("use one of `{}`", names.join("`, `")))
            })?;
        if contracts.first().is_some_and(|first| first.participant() != contract.participant()) {
            return Err(flaw(
                name.span(),
                "this step has another participant",
                "give it a bridge of its own",
            ));
        }
        contracts.push(contract);
    }
    let first = contracts.first().ok_or_else(|| flaw(0..0, "the file has no step", "add [step.NAME.do]"))?;
    let mut own = saga.contracts().filter(|contract| contract.participant() == first.participant());
    match own.find(|contract| !file.step.contains_key(contract.step())).map(Contract::step) {
        Some(step) => {
            let problem = format!("the step `{step}` is sent to `{}` too", first.participant());
            Err(flaw(
                file.saga.span(),
                problem,
                format!("add [step.{step}.do], or give it another participant"),
            ))
        }
        None => Ok(contracts),
    }
}

fn timeout(text: &Spanned<String>) -> Result<Duration, Flaw> {
    let parsed = text.get_ref().trim().parse::<jiff::SignedDuration>().ok();
    parsed
        .and_then(|it| it.try_into().ok())
        .filter(|it: &Duration| !it.is_zero() && it.as_secs() <= 3600)
        .ok_or_else(|| {
            flaw(text.span(), "`timeout` must be a length of time, up to an hour", r#"write one like "10s""#)
        })
}

impl StepPlan {
    fn new(mut reader: Reader<'_>, contract: Contract<'_>, table: &StepTable) -> Result<Self, Flaw> {
        let name = contract.step();
        match (&table.undo, contract.takes(Intent::Undo)) {
            (None, true) => {
                let remedy = format!("add [step.{name}.undo]");
                return Err(flaw(table.apply.span(), "the saga can undo this step", remedy));
            }
            (Some(undo), false) => {
                let remedy = "remove it, or give the step an `undo` in the saga's file";
                return Err(flaw(undo.span(), "the saga never undoes this step", remedy));
            }
            _ => {}
        }
        let keep = given(&table.apply.get_ref().keep).unwrap_or_default();
        let mut call = |purpose, table: &Spanned<RequestTable>| {
            // The event that a step judges is in its `do` alone.
            let is_carried = |step: &&str| purpose == Purpose::Do || *step != name;
            reader.results = contract.results().filter(is_carried).map(String::from).collect();
            reader.kept = keep.keys().filter(|_| purpose == Purpose::Undo).cloned().collect();
            let request = reader.request(purpose, table.get_ref())?;
            let idempotent = is_idempotent(&request, table, contract)?;
            Ok(Call { request, reading: Reading::new(purpose, table, &keep)?, idempotent })
        };
        Ok(Self {
            name: name.into(),
            types: types(contract),
            apply: call(Purpose::Do, &table.apply)?,
            look_up: table.look_up.as_ref().map(|table| call(Purpose::LookUp, table)).transpose()?,
            void: table.void.as_ref().map(|table| call(Purpose::Void, table)).transpose()?,
            undo: table.undo.as_ref().map(|table| call(Purpose::Undo, table)).transpose()?,
        })
    }
}

/// Many APIs ignore `Idempotency-Key`, and only the file's author can know whether this one does.
fn is_idempotent(
    request: &Request,
    table: &Spanned<RequestTable>,
    contract: Contract<'_>,
) -> Result<bool, Flaw> {
    let by_nature = matches!(request.purpose, Purpose::LookUp | Purpose::Void)
        || ![Method::POST, Method::PATCH].contains(&request.method)
        || !contract.has_effect();
    given(&table.get_ref().idempotent).or(by_nature.then_some(true)).ok_or_else(|| {
        let remedy = "add idempotent = true if a repeat with the same Idempotency-Key has no second effect, \
                      and otherwise idempotent = false";
        flaw(
            table.span(),
            format!("it is not known whether this {} is safe to repeat", request.method),
            remedy,
        )
    })
}

/// They live as long as the process does.
fn types(contract: Contract<'_>) -> Types {
    let lasting = |text: &str| -> &'static str { text.to_owned().leak() };
    let intents = [Intent::Do, Intent::Ask, Intent::Block, Intent::Undo];
    Types {
        commands: Vec::from(intents.map(|intent| lasting(contract.command_type(intent)))).leak(),
        applied: lasting(contract.answer_type(Answer::Success)),
        refused: lasting(contract.answer_type(Answer::Refusal)),
        blocked: lasting(contract.answer_type(Answer::Blocked)),
        undone: lasting(contract.answer_type(Answer::Undone)),
    }
}

impl fmt::Display for Bridge {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for StepPlan { name, apply, look_up, void, .. } in &self.steps {
            let repeat = match (look_up.is_some(), apply.idempotent) {
                (true, true) => "is looked up, and sent again if that finds nothing",
                (true, false) => "is looked up, and never sent again",
                (false, true) => "is sent again until it has an outcome",
                (false, false) => "is never sent again, and the saga parks for an operator",
            };
            let block = match (void.is_some(), look_up.is_some()) {
                (true, _) => "voids the key",
                (false, true) => "looks the key up, and watches for a late effect",
                (false, false) => "waits for that",
            };
            writeln!(f, "Step `{name}` of `{}` is well formed.", self.participant)?;
            writeln!(
                f,
                "  A `do` whose outcome is unknown {repeat}.\n  A block or an undo meanwhile {block}."
            )?;
        }
        Ok(())
    }
}
