//! The flags that choose sagas, and the fetching of those that they choose.

use crate::client::{Answer, Client, with_query};
use crate::exit::Exit;
use crate::paging::PAGE;
use crate::signature::not_blank;
use anyhow::Result;
use sagastream_console::{Coverage, SagaFilter, SagaList};
use sagastream_topology::parse_duration;
use std::time::Duration;

#[derive(clap::Args)]
#[command(next_help_heading = "Filter (every condition must hold)")]
pub(crate) struct Filter {
    /// The definition's name
    #[arg(long, value_name = "NAME", value_parser = not_blank)]
    saga: Option<String>,
    /// The definition's version
    #[arg(long, value_parser = not_blank)]
    version: Option<String>,
    /// running, compensating, parked, completed, compensated or abandoned; several with commas
    #[arg(long, value_parser = not_blank)]
    status: Vec<String>,
    /// One of the definition's own states
    #[arg(long, value_parser = not_blank)]
    state: Option<String>,
    /// The step that it stands at
    #[arg(long, value_name = "NAME", value_parser = not_blank)]
    pub step: Option<String>,
    /// Why it stands there, such as waiting, overdue, silence or incident; several with commas
    #[arg(long, value_parser = not_blank)]
    cause: Vec<String>,
    /// It needs a person
    #[arg(long)]
    attention: bool,
    /// Started longer ago than this, such as 90s, 5m, 2h or 7d
    #[arg(long, value_name = "TIME", value_parser = duration)]
    older_than: Option<Duration>,
    /// Started less long ago than this
    #[arg(long, value_name = "TIME", value_parser = duration)]
    newer_than: Option<Duration>,
    /// The beginning of its id
    #[arg(long, value_name = "TEXT", value_parser = not_blank)]
    prefix: Option<String>,
}

pub(crate) fn duration(text: &str) -> Result<Duration, &'static str> {
    parse_duration(text).ok_or("give a length of time such as 90s, 5m, 2h or 7d")
}

impl Filter {
    pub(crate) fn read(&self) -> Result<SagaFilter> {
        let Self { older_than, newer_than, .. } = *self;
        let attention = self.attention.then_some(true);
        let mut filter = SagaFilter { attention, older_than, newer_than, ..SagaFilter::default() };
        let words = [
            ("saga", self.saga.as_slice()),
            ("version", self.version.as_slice()),
            ("status", &self.status),
            ("state", self.state.as_slice()),
            ("step", self.step.as_slice()),
            ("cause", &self.cause),
            ("prefix", self.prefix.as_slice()),
        ];
        for (name, values) in words {
            values
                .iter()
                .try_for_each(|value| filter.set(name, value))
                .map_err(|why| Exit::Usage.because(why))?;
        }
        Ok(filter)
    }
}

pub(crate) fn parameters(filter: &SagaFilter) -> impl Iterator<Item = (&'static str, Option<String>)> {
    filter.pairs().into_iter().map(|(name, value)| (name, Some(value)))
}

/// The first `limit` sagas after `cursor`, from as many pages as that takes. It is partial if any page is.
pub(crate) async fn fetch(
    client: &Client,
    filter: &SagaFilter,
    order: &str,
    limit: usize,
    mut cursor: Option<String>,
) -> Result<SagaList> {
    let (mut sagas, mut coverage) = (Vec::new(), Coverage::default());
    loop {
        let size = (limit - sagas.len()).min(PAGE).to_string();
        let paging = [("order", Some(order.into())), ("limit", Some(size)), ("cursor", cursor)];
        let Answer::<SagaList> { value: page, .. } =
            client.get(&with_query("/sagas", parameters(filter).chain(paging))).await?;
        sagas.extend(page.sagas);
        coverage.partial |= page.coverage.partial;
        coverage.missing.extend(page.coverage.missing);
        cursor = page.next_cursor;
        if cursor.is_none() || sagas.len() >= limit {
            coverage.missing.sort_by_key(|missing| missing.task);
            coverage.missing.dedup_by_key(|missing| missing.task);
            return Ok(SagaList { sagas, next_cursor: cursor, coverage });
        }
    }
}
