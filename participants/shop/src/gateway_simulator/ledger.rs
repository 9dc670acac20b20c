//! The simulator's ledger: a file that is only appended to, and what it says of each key.

use super::faults::Faults;
use crate::http::{Answer, Problem};
use anyhow::{Context, Result};
use axum::http::StatusCode;
use sagastream_proto::Timestamp;
use serde::{Deserialize, Serialize};
use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{Read, Write};
use std::path::Path;
use std::sync::Arc;

pub(super) enum Request {
    Charge(Charge, Faults),
    Hold(Charge, Faults),
    Void(Charge),
    LookUp(Key),
    /// Of a late charge.
    Capture(Key),
    CaptureAllLate,
    Refund(Key),
    Release(Key),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Charge {
    key: String,
    order_id: i64,
    amount: u64,
    currency: String,
    pub(super) card: String,
    /// The key of the hold that it captures.
    pub(super) hold: Option<String>,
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
    #[serde(skip_serializing_if = "Option::is_none")]
    hold: Option<String>,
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
    Hold,
    Release,
}

pub(super) struct Ledger {
    file: Arc<File>,
    /// Each key's last entry.
    entries: HashMap<String, Entry>,
    /// The keys of the holds that a charge has used.
    captured: HashSet<String>,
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
            entries: HashMap::new(),
            captured: HashSet::new(),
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

    /// The key's last entry, if a client may see it. It may be given only after the next [`Ledger::sync`].
    pub(super) fn enter(&mut self, request: Request) -> Answer<Option<Entry>> {
        let entry = match request {
            Request::Charge(charge, faults) => Some(self.pay(Kind::Charge, charge, faults)?),
            Request::Hold(charge, faults) => Some(self.pay(Kind::Hold, charge, faults)?),
            Request::Void(charge) => Some(self.open_key(Kind::Void, charge)?),
            Request::LookUp(Key { key }) => self.entries.get(&key).cloned(),
            Request::Capture(Key { key }) => Some(self.advance(&key, Kind::Pending, Kind::Charge)?),
            Request::CaptureAllLate => {
                let late = self.entries.values().filter(|entry| entry.kind == Kind::Pending);
                for key in late.map(|entry| entry.key.clone()).collect::<Vec<_>>() {
                    self.advance(&key, Kind::Pending, Kind::Charge)?;
                }
                None
            }
            Request::Release(Key { key }) => Some(self.advance(&key, Kind::Hold, Kind::Release)?),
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

    /// `wanted` is a charge or a hold.
    fn pay(&mut self, wanted: Kind, charge: Charge, faults: Faults) -> Answer<Entry> {
        let kind = if faults.decline || !self.is_covered(&charge) {
            Kind::Decline
        } else if faults.capture_late && wanted == Kind::Charge {
            Kind::Pending
        } else {
            wanted
        };
        let entry = self.open_key(kind, charge)?;
        if faults.time_out || entry.kind == Kind::Pending {
            return Err(Problem::new(StatusCode::GATEWAY_TIMEOUT, "the card's bank did not answer in time"));
        }
        Ok(entry)
    }

    /// Whether the hold that it names, if any, still has the funds.
    fn is_covered(&self, charge: &Charge) -> bool {
        let covers = |hold: &Entry| {
            hold.kind == Kind::Hold && hold.currency == charge.currency && hold.amount >= charge.amount
        };
        charge
            .hold
            .iter()
            .all(|key| !self.captured.contains(key) && self.entries.get(key).is_some_and(covers))
    }

    /// Makes a key's first entry, or gives its last.
    fn open_key(&mut self, kind: Kind, charge: Charge) -> Answer<Entry> {
        let Charge { key, order_id, amount, currency, hold, .. } = charge;
        if let Some(earlier) = self.entries.get(&key) {
            if (earlier.order_id, earlier.amount, &earlier.currency) != (order_id, amount, &currency) {
                return Err(Problem::new(StatusCode::CONFLICT, "this key was used for a different charge"));
            }
            return Ok(earlier.clone());
        }
        let charge_id = format!("ch_{}", self.entries.len() + 1);
        Ok(self.append(Entry {
            kind,
            key,
            order_id,
            amount,
            currency,
            charge_id,
            hold,
            at: Timestamp::now(),
        }))
    }

    /// Follows a key's entry of one kind with one of the next, once.
    fn advance(&mut self, key: &str, from: Kind, to: Kind) -> Answer<Entry> {
        match self.entries.get(key).cloned() {
            Some(last) if last.kind == to => Ok(last),
            Some(last) if last.kind == from => {
                Ok(self.append(Entry { kind: to, at: Timestamp::now(), ..last }))
            }
            _ => {
                let missing = match from {
                    Kind::Pending => "late charge to capture",
                    Kind::Hold => "hold",
                    _ => "charge",
                };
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
        if matches!(entry.kind, Kind::Charge | Kind::Pending) {
            self.captured.extend(entry.hold.clone());
        }
        self.entries.insert(entry.key.clone(), entry);
    }
}
