//! Sending an action to one saga, or to each that matches a filter.

use crate::bulk::{self, Caution, Fate, Preview};
use crate::client::{Answer, Connection, saga_route};
use crate::exit::Exit;
use crate::filter::{self, Filter};
use crate::signature::not_blank;
use crate::view::{self, plain, saga, shell_word};
use anyhow::Result;
use sagastream_console::{Accepted, CountGroup, SagaDetail, SagaFilter, SagaRow};
use serde::Serialize;

#[derive(clap::Args)]
pub(crate) struct Target {
    /// One saga's id. Without it, every saga that matches the filter
    #[arg(value_parser = not_blank)]
    pub id: Option<String>,
    #[command(flatten)]
    pub filter: Filter,
    #[command(flatten)]
    pub caution: Caution,
    #[command(flatten)]
    connection: Connection,
}

/// What `--step` means to a verb.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Step {
    OnlyFilters,
    /// It also names what is acted on. So it goes with an id, and alone it more likely means a forgotten id
    /// than every saga at that step.
    IsActedOn,
}

impl Target {
    /// `verb` is capitalised.
    pub(crate) async fn act(&self, verb: &'static str, step: Step, body: &impl Serialize) -> Result<()> {
        let (filter, action) = (self.filter.read()?, verb.to_lowercase());
        let is_filtered = filter.pairs().iter().any(|&(name, _)| name != "step" || step == Step::OnlyFilters);
        let complaint = match (&self.id, is_filtered) {
            (Some(id), false) => return act_on_one(&self.connection, id, &action, body).await,
            (None, true) => return self.act_on_all(verb, &action, &filter, body).await,
            (Some(_), true) => "give a saga's id or a filter, not both",
            (None, false) => "give a saga's id, or a filter such as --status parked",
        };
        Err(Exit::Usage.because(complaint).into())
    }

    async fn act_on_all(
        &self,
        verb: &'static str,
        action: &str,
        filter: &SagaFilter,
        body: &impl Serialize,
    ) -> Result<()> {
        let client = self.connection.open()?;
        let list = filter::fetch(&client, filter, "oldest", usize::MAX, None).await?;
        let (summary, gap) = (saga::groups(&grouped(&list.sagas)).render("  "), view::gap(&list.coverage));
        let ids = list.sagas.into_iter().map(|saga| saga.saga_id).collect();
        let act = async |id: &str| {
            // A list is a moment behind, and a preview older still. A description is exact.
            let now = client.get::<SagaDetail>(&saga_route(id)).await?.value;
            if !now.label.is_some_and(|label| filter.matches(&label)) {
                return Ok(Fate::Skipped);
            }
            let answer = client.post::<Accepted>(&format!("{}/{action}", saga_route(id)), body).await?;
            Ok(if answer.is_pending { Fate::Pending } else { Fate::Applied })
        };
        bulk::run(Preview { verb, noun: "saga", ids, summary, gap }, &self.caution, self.connection.json, act)
            .await
    }
}

/// Shows the saga as the action has left it.
pub(crate) async fn act_on_one(to: &Connection, id: &str, action: &str, body: &impl Serialize) -> Result<()> {
    let answer: Answer<Accepted> = to.open()?.post(&format!("{}/{action}", saga_route(id)), body).await?;
    if let Some(detail) = answer.saga()? {
        return view::show(to, &answer, |_| format!("Applied. {}", saga::explanation(&detail)));
    }
    let (id, word) = (plain(id), shell_word(id));
    let news = if answer.value.status == "accepted" {
        format!("Kafka has it, but {id} was not yet seen to take it")
    } else {
        format!("{id} turns back unless its point of no return, which is under way, is applied")
    };
    let text = format!("{news}. To follow it:\n  sagastream history {word}\n");
    view::show(to, &answer, |_| text)?;
    Exit::Pending.silently()
}

/// Of sagas that are listed oldest first.
fn grouped(sagas: &[SagaRow]) -> Vec<CountGroup> {
    let mut groups = Vec::<CountGroup>::new();
    for SagaRow { label, started_at, .. } in sagas {
        match groups.iter_mut().find(|group| group.label == *label) {
            Some(group) => group.count += 1,
            None => groups.push(CountGroup {
                label: label.clone(),
                count: 1,
                oldest_started_at: Some(*started_at),
            }),
        }
    }
    groups
}
