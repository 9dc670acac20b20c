//! Each cell of the protocol's table.

use crate::participant::{Act, Participant};
use crate::remote::{Mood, Remote, refusal, success};
use crate::servers::command;
use anyhow::Result;
use sagastream_kit::Found;
use sagastream_proto::Intent::{self, Ask, Block, Do, Settle, Undo};
use sagastream_proto::{Envelope, Timestamp};
use std::time::Duration;

const COLUMNS: [(Intent, Option<bool>); 6] =
    [(Do, None), (Ask, None), (Block, None), (Undo, None), (Settle, Some(true)), (Settle, Some(false))];

/// For each column: the answer, what the row becomes, and the effects that the command has.
type Cells = [&'static str; 6];

const SETTLED: [&str; 2] = ["Applied applied", "Undone undone"];

/// The commands that bring a row about, and their payload.
#[rustfmt::skip]
const AT_REST: [(&[Intent], &str, [&str; 4]); 7] = [
    (&[],         "ok",     ["Applied applied do", "NotFound none",   "Blocked blocked", "Undone blocked"]),
    (&[],         "refuse", ["Refused refused",    "NotFound none",   "Blocked blocked", "Undone blocked"]),
    (&[Do],       "ok",     ["Applied applied",    "Applied applied", "Applied applied", "Undone undone undo"]),
    (&[Do],       "refuse", ["Refused refused",    "Refused refused", "Blocked refused", "Undone refused"]),
    (&[Block],    "ok",     ["Refused blocked",    "Refused blocked", "Blocked blocked", "Undone blocked"]),
    (&[Undo],     "ok",     ["Refused blocked",    "Refused blocked", "Blocked blocked", "Undone blocked"]),
    (&[Do, Undo], "ok",     ["Refused undone",     "Refused undone",  "Blocked undone",  "Undone undone"]),
];

/// Sends a command, and describes what came of it as a cell does.
async fn cell(participant: &Participant, command: &Envelope<'_>) -> Result<String> {
    let before = participant.effects().await?.len();
    let reply = participant.wire.exchange(command).await?;
    let mut words = vec![reply.kind.into_owned(), participant.state(&command.saga_id).await?];
    let effects = participant.effects().await?.split_off(before);
    words.extend(effects.iter().map(|effect| effect.replace(&format!(" {}", command.saga_id), "")));
    Ok(words.join(" "))
}

fn act(saga: &str, (intent, applied): (Intent, Option<bool>), payload: &str) -> Envelope<'static> {
    Envelope { applied, ..command("Act", intent, saga, format!("{payload:?}")) }
}

async fn check_rows_at_rest(participant: &Participant) -> Result<()> {
    for (row, (past, payload, cells)) in AT_REST.into_iter().enumerate() {
        // A copy of a `settle` may come after the undo that followed it, and must not revive the step.
        let settled = if past == [Do, Undo] { ["Undone undone"; 2] } else { SETTLED };
        for (column, expected) in COLUMNS.into_iter().zip(cells.into_iter().chain(settled)) {
            let saga = format!("{row}-{column:?}");
            for &intent in past {
                participant.wire.exchange(&act(&saga, (intent, None), payload)).await?;
            }
            let found = cell(participant, &act(&saga, column, payload)).await?;
            assert_eq!(found, expected, "{column:?} after {past:?} of {payload}");
        }
    }

    // A step past the horizon has no row. A saga id that is used again finds the earlier saga's.
    let reused = Timestamp::now() + Duration::from_secs(7200);
    for (sent_at, untouched) in [(Timestamp::default(), "Expired none"), (reused, "Expired applied")] {
        for (column, expected) in COLUMNS.into_iter().zip([untouched; 4].into_iter().chain(SETTLED)) {
            let saga = format!("{untouched}-{column:?}");
            if sent_at == reused {
                participant.wire.exchange(&act(&saga, (Do, None), "ok")).await?;
            }
            let stale = |column| Envelope { first_sent_at: Some(sent_at), ..act(&saga, column, "ok") };
            assert_eq!(cell(participant, &stale(column)).await?, expected, "{saga}");
            if column == (Settle, Some(true)) {
                assert_eq!(cell(participant, &stale((Undo, None))).await?, "Undone undone undo");
            }
        }
    }
    Ok(())
}

#[tokio::test]
async fn a_step_in_the_database_answers_each_cell() -> Result<()> {
    let participant = Participant::new("local-cells").await?;
    participant.run(|service| service.step(Act));
    check_rows_at_rest(&participant).await
}

#[tokio::test]
async fn an_outside_step_at_rest_answers_each_cell() -> Result<()> {
    let participant = Participant::new("outside-cells").await?;
    participant.run(|service| service.outside_step(Remote::default()));
    check_rows_at_rest(&participant).await
}

#[tokio::test]
async fn a_call_under_way_is_looked_up_voided_or_settled_there_first() -> Result<()> {
    const WORKING: &str = "StillWorking calling";
    let participant = Participant::new("calling-cells").await?;
    let remote = Remote::default();
    participant.run(|service| service.outside_step(remote.clone()));
    let cells =
        |ask, block, undo| -> Cells { [WORKING, ask, block, undo, "Applied applied", "Undone watched"] };
    #[rustfmt::skip]
    let rows = [
        (success(),                    cells("Applied applied do", "Applied applied do", "Undone undone do undo")),
        (refusal(),                    cells("Refused refused",    "Blocked refused",    "Undone refused")),
        (Mood::Knows(Found::Barred),   cells("Refused blocked",    "Blocked blocked",    "Undone blocked")),
        (Mood::Hangs { bars: true },   cells(WORKING,              "Blocked blocked",    "Undone blocked")),
        (Mood::Hangs { bars: false },  cells(WORKING,              "Blocked watched",    "Undone watched")),
        (Mood::Down,                   cells(WORKING,              WORKING,              WORKING)),
        (Mood::Broken,                 cells(WORKING,              WORKING,              WORKING)),
    ];
    for (row, (mood, cells)) in rows.into_iter().enumerate() {
        for (column, expected) in COLUMNS.into_iter().zip(cells) {
            let saga = format!("{row}-{column:?}");
            remote.set(&saga, Mood::Hangs { bars: false });
            participant.wire.send(&act(&saga, (Do, None), "ok")).await?;
            remote.called(&saga, "apply", 1).await?;
            // The sweep would act on the mood as soon as `settle` has the row watched.
            if column.0 != Settle {
                remote.set(&saga, mood.clone());
            }
            assert_eq!(
                cell(&participant, &act(&saga, column, "ok")).await?,
                expected,
                "{column:?} of {mood:?}"
            );
        }
    }
    Ok(())
}
