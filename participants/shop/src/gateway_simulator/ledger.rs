//! The simulator's ledger: a file that is only appended to, and what it says of each key.

use crate::http::{Answer, Problem};
use anyhow::{Context, Result};
use axum::http::StatusCode;
use sagastream_proto::Timestamp;
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use std::fs::File;
use std::io::{Read, Write};
use std::path::Path;
use std::sync::Arc;

const DECLINED_CARDS: &str = "tok_declined";

pub(super) enum Request {
    Charge(Charge),
    Refund(Refund),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Charge {
    key: String,
    order_id: i64,
    amount: u64,
    currency: String,
    card: String,
}

#[derive(Deserialize)]
pub(super) struct Refund {
    key: String,
}

/// One line of the file.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Entry {
    kind: Kind,
    key: String,
    order_id: i64,
    amount: u64,
    currency: String,
    charge_id: String,
    at: Timestamp,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Charge,
    Decline,
    Refund,
}

pub(super) struct Ledger {
    file: Arc<File>,
    /// Charges and declines, by key.
    attempts: HashMap<String, Entry>,
    refunds: HashMap<String, Entry>,
    unwritten: Vec<u8>,
}

impl Ledger {
    pub(super) fn open(path: &Path) -> Result<Self> {
        let mut file = File::options().read(true).append(true).create(true).open(path)?;
        file.try_lock().context("another simulator has it open")?;
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        let whole_lines = bytes.iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1);
        let (lines, torn) = bytes.split_at(whole_lines);

        let mut ledger = Self {
            file: Arc::new(file),
            attempts: HashMap::new(),
            refunds: HashMap::new(),
            unwritten: Vec::new(),
        };
        for entry in serde_json::Deserializer::from_slice(lines).into_iter() {
            ledger.remember(entry.context("it has a line that is not an entry")?);
        }
        // A crash can leave the start of an entry, which was never answered. Anything else is not ours to cut.
        let start = br#"{"kind":""#;
        anyhow::ensure!(torn.iter().zip(start).all(|(a, b)| a == b), "its last line is not an entry");
        ledger.file.set_len(whole_lines as u64)?;
        ledger.file.sync_all()?;
        File::open(path.canonicalize()?.parent().expect("a file is in a folder"))?.sync_all()?;
        Ok(ledger)
    }

    /// The answer, which may be given only after the next [`Ledger::sync`].
    pub(super) fn enter(&mut self, request: Request) -> Answer<Entry> {
        match request {
            Request::Charge(charge) => self.charge(charge),
            Request::Refund(Refund { key }) => self.refund(&key),
        }
    }

    pub(super) async fn sync(&mut self) -> Result<()> {
        let (file, bytes) = (Arc::clone(&self.file), std::mem::take(&mut self.unwritten));
        if !bytes.is_empty() {
            tokio::task::spawn_blocking(move || (&*file).write_all(&bytes).and_then(|()| file.sync_data()))
                .await??;
        }
        Ok(())
    }

    fn charge(&mut self, Charge { key, order_id, amount, currency, card }: Charge) -> Answer<Entry> {
        if let Some(earlier) = self.attempts.get(&key) {
            if (earlier.order_id, earlier.amount, &earlier.currency) != (order_id, amount, &currency) {
                return Err(Problem::new(StatusCode::CONFLICT, "this key was used for a different charge"));
            }
            return Ok(earlier.clone());
        }
        let kind = if card.starts_with(DECLINED_CARDS) { Kind::Decline } else { Kind::Charge };
        let charge_id = format!("ch_{}", self.attempts.len() + 1);
        Ok(self.append(Entry { kind, key, order_id, amount, currency, charge_id, at: Timestamp::now() }))
    }

    fn refund(&mut self, key: &str) -> Answer<Entry> {
        if let Some(earlier) = self.refunds.get(key) {
            return Ok(earlier.clone());
        }
        let charge = self.attempts.get(key).filter(|entry| entry.kind == Kind::Charge).cloned();
        let charge = charge.ok_or_else(|| Problem::new(StatusCode::CONFLICT, "this key has no charge"))?;
        Ok(self.append(Entry { kind: Kind::Refund, at: Timestamp::now(), ..charge }))
    }

    fn append(&mut self, entry: Entry) -> Entry {
        serde_json::to_writer(&mut self.unwritten, &entry).expect("an entry has only text and numbers");
        self.unwritten.push(b'\n');
        self.remember(entry.clone());
        entry
    }

    fn remember(&mut self, entry: Entry) {
        let entries = if entry.kind == Kind::Refund { &mut self.refunds } else { &mut self.attempts };
        entries.insert(entry.key.clone(), entry);
    }
}
