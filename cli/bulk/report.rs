//! What a bulk action has really done.

use super::{Fate, Preview};
use crate::exit::Exit;
use crate::view::{self, Cell, Table, counted, number};
use anyhow::Result;
use console::Style;
use serde_json::json;
use std::collections::BTreeMap;

const IDS_SHOWN: usize = 3;

pub(super) struct Report<'a> {
    preview: &'a Preview,
    groups: BTreeMap<Fate, Vec<&'a str>>,
}

impl Fate {
    /// Its name in JSON, its words, and the exit code that it causes.
    fn traits(&self) -> (&'static str, &'static str, Option<Exit>) {
        match self {
            Self::Applied => ("applied", "applied", None),
            Self::Pending => ("accepted", "accepted, but not yet seen applied", Some(Exit::Pending)),
            Self::Skipped => ("skipped", "skipped: no longer matched", None),
            Self::Refused(_) => ("refused", "refused", Some(Exit::Refused)),
            Self::Failed(_) => ("failed", "failed", Some(Exit::Unreachable)),
            Self::NotTried => ("notTried", "not tried: interrupted", Some(Exit::Interrupted)),
        }
    }

    fn reason(&self) -> Option<&str> {
        if let Self::Refused(reason) | Self::Failed(reason) = self { Some(reason) } else { None }
    }
}

impl<'a> Report<'a> {
    pub(super) fn new(preview: &'a Preview, fates: Vec<Fate>) -> Self {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for (id, fate) in preview.ids.iter().zip(fates) {
            groups.entry(fate).or_default().push(id.as_str());
        }
        Self { preview, groups }
    }

    pub(super) fn to_text(&self) -> String {
        let mut table = Table::new(&[">", ""]);
        for (fate, ids) in &self.groups {
            let (_, words, exit) = fate.traits();
            let count = Cell::from(number(ids.len() as u64));
            let text = fate.reason().map_or(words.into(), |reason| format!("{words}: {reason}"));
            let style = if exit.is_some() { Style::new().yellow() } else { Style::new() };
            table.row([count, Cell::styled(&text, style)]);
            if *fate != Fate::Applied {
                let more = if ids.len() > IDS_SHOWN { ", …" } else { "" };
                table.row(["".into(), Cell::dim(&(ids[..ids.len().min(IDS_SHOWN)].join(", ") + more))]);
            }
        }
        let Preview { ids, noun, .. } = self.preview;
        if ids.is_empty() {
            String::new()
        } else {
            format!("Of {}:\n{}", counted(ids.len() as u64, noun), table.render("  "))
        }
    }

    pub(super) fn to_json(&self) -> String {
        let mut report = json!({
            "matched": self.preview.ids.len(), "partial": self.preview.gap.is_some(),
            "applied": 0, "accepted": 0, "skipped": 0, "refused": 0, "failed": 0, "notTried": 0,
        });
        let mut groups = Vec::new();
        for (fate, ids) in &self.groups {
            let (name, ..) = fate.traits();
            report[name] = (report[name].as_u64().unwrap_or_default() + ids.len() as u64).into();
            groups.push(json!({ "result": name, "reason": fate.reason(), "ids": ids }));
        }
        report["groups"] = groups.into();
        view::json(&report.to_string())
    }

    /// That of the worst fate.
    pub(super) fn verdict(&self) -> Result<()> {
        let worst = self.groups.keys().rev().find_map(|fate| fate.traits().2);
        worst.or(self.preview.gap.as_ref().map(|_| Exit::Partial)).map_or(Ok(()), Exit::silently)
    }
}
