//! Switching a safeguard off from outside the product, to show that the checks can fail.

use crate::system::System;
use anyhow::Result;
use sagastream_auditor::connect;

/// The API key and version of the processor's TxnOffsetCommit.
const TXN_OFFSET_COMMIT: [u8; 4] = [0, 28, 0, 3];

/// The API key of ListTransactions.
const LIST_TRANSACTIONS: [u8; 2] = [0, 66];

const DROP_STEP_ROWS: &str = "
    CREATE FUNCTION drop_row() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
    CREATE TRIGGER drop_row BEFORE INSERT ON sagastream.steps FOR EACH ROW EXECUTE FUNCTION drop_row()";

#[derive(Clone, Copy, clap::ValueEnum)]
pub(crate) enum Sabotage {
    /// The proxies take the group's generation out of each transaction and hide open ones, so a former owner
    /// can commit
    Fencing,
    /// A trigger drops the rows by which inventory remembers its steps
    Dedup,
}

impl Sabotage {
    pub(crate) async fn commit(self, system: &System) -> Result<()> {
        match self {
            Self::Fencing => system.broker_proxies.iter().for_each(|proxy| proxy.rewrite_requests(unfence)),
            Self::Dedup => {
                connect(&system.access.inventory_database).await?.batch_execute(DROP_STEP_ROWS).await?
            }
        }
        Ok(())
    }
}

fn unfence(request: &mut Vec<u8>) {
    if request.get(4..8) == Some(&TXN_OFFSET_COMMIT) {
        drop_generation(request);
    } else if request.get(4..6) == Some(&LIST_TRANSACTIONS)
        && let Some(state) = request.windows(7).position(|bytes| bytes == b"Ongoing")
    {
        // No transaction has this state, so a new owner finds none to abort.
        request[state..][..7].copy_from_slice(b"Nothing");
    }
}

/// Gives a TxnOffsetCommit the generation -1 and an empty member id, which Kafka accepts unchecked.
fn drop_generation(request: &mut Vec<u8>) {
    // A string of under 127 bytes begins with one byte, which counts itself too.
    let after_string = |start: usize| start + usize::from(request[start]);
    // The header ends with the client's id and an empty list of tags.
    let transactional_id = 14 + i16::from_be_bytes([request[12], request[13]]).max(0) as usize + 1;
    // The group's id, and the producer's id and epoch, come in between.
    let generation = after_string(after_string(transactional_id)) + 8 + 2;
    let after_member_id = after_string(generation + 4);
    request.splice(generation..after_member_id, (-1i32).to_be_bytes().into_iter().chain([1]));
    let length = request.len() as u32 - 4;
    request[..4].copy_from_slice(&length.to_be_bytes());
}
