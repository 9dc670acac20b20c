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

/// The charge is made, and its call times out.
const TIMEOUT_CARDS: &str = "tok_timeout";

/// The call times out, and the charge can be neither seen nor voided until it is captured.
const LATE_CARDS: &str = "tok_late";

pub(super) enum Request {
    Charge(Charge),
    Void(Charge),
    LookUp(Key),
    Capture(Key),
    Refund(Key),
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
pub(super) struct Key {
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
    /// A late charge that is not captured yet.
    Pending,
    Void,
    Refund,
}

pub(super) struct Ledger {
    file: Arc<File>,
    /// Each key's last entry.
    entries: HashMap<String, Entry>,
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

        let mut ledger = Self { file: Arc::new(file), entries: HashMap::new(), unwritten: Vec::new() };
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

    /// The key's last entry, if a client may see it. It may be given only after the next [`Ledger::sync`].
    pub(super) fn enter(&mut self, request: Request) -> Answer<Option<Entry>> {
        let entry = match request {
            Request::Charge(charge) => Some(self.charge(charge)?),
            Request::Void(charge) => Some(self.open_key(Kind::Void, charge)?),
            Request::LookUp(Key { key }) => self.entries.get(&key).cloned(),
            Request::Capture(Key { key }) => Some(self.advance(&key, Kind::Pending, Kind::Charge)?),
            Request::Refund(Key { key }) => Some(self.advance(&key, Kind::Charge, Kind::Refund)?),
        };
        Ok(entry.filter(|entry| entry.kind != Kind::Pending))
    }

    pub(super) async fn sync(&mut self) -> Result<()> {
        let (file, bytes) = (Arc::clone(&self.file), std::mem::take(&mut self.unwritten));
        if !bytes.is_empty() {
            tokio::task::spawn_blocking(move || (&*file).write_all(&bytes).and_then(|()| file.sync_data()))
                .await??;
        }
        Ok(())
    }

    fn charge(&mut self, charge: Charge) -> Answer<Entry> {
        let is = |cards| charge.card.starts_with(cards);
        let kind = match () {
            () if is(DECLINED_CARDS) => Kind::Decline,
            () if is(LATE_CARDS) => Kind::Pending,
            () => Kind::Charge,
        };
        let times_out = is(TIMEOUT_CARDS);
        let entry = self.open_key(kind, charge)?;
        if times_out || entry.kind == Kind::Pending {
            return Err(Problem::new(StatusCode::GATEWAY_TIMEOUT, "the card's bank did not answer in time"));
        }
        Ok(entry)
    }

    /// Makes a key's first entry, or gives its last.
    fn open_key(&mut self, kind: Kind, charge: Charge) -> Answer<Entry> {
        let Charge { key, order_id, amount, currency, .. } = charge;
        if let Some(earlier) = self.entries.get(&key) {
            if (earlier.order_id, earlier.amount, &earlier.currency) != (order_id, amount, &currency) {
                return Err(Problem::new(StatusCode::CONFLICT, "this key was used for a different charge"));
            }
            return Ok(earlier.clone());
        }
        let charge_id = format!("ch_{}", self.entries.len() + 1);
        Ok(self.append(Entry { kind, key, order_id, amount, currency, charge_id, at: Timestamp::now() }))
    }

    /// Follows a key's entry of one kind with one of the next, once.
    fn advance(&mut self, key: &str, from: Kind, to: Kind) -> Answer<Entry> {
        match self.entries.get(key).cloned() {
            Some(last) if last.kind == to => Ok(last),
            Some(last) if last.kind == from => {
                Ok(self.append(Entry { kind: to, at: Timestamp::now(), ..last }))
            }
            _ => {
                let missing = if from == Kind::Pending { "late charge to capture" } else { "charge" };
                Err(Problem::new(StatusCode::CONFLICT, format!("this key has no {missing}")))
            }
        }
    }

    fn append(&mut self, entry: Entry) -> Entry {
        serde_json::to_writer(&mut self.unwritten, &entry).expect("an entry has only text and numbers");
        self.unwritten.push(b'\n');
        self.remember(entry.clone());
        entry
    }

    fn remember(&mut self, entry: Entry) {
        self.entries.insert(entry.key.clone(), entry);
    }
}
