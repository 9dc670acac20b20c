//! The rows of `sagastream.steps`, read and written a batch at a time, and the replies that they give.

use crate::{Error, Message, Outcome, Result, Transaction, Types};
use sagastream_proto::protocol::{Answer, State};
use sagastream_proto::{Encoding, Envelope, Timestamp, kinds};
use tokio_postgres::types::ToSql;

const STATES: [(State, &str); 7] = [
    (State::Calling, "calling"),
    (State::Applied, "applied"),
    (State::Refused, "refused"),
    (State::Reversing, "reversing"),
    (State::Blocked, "blocked"),
    (State::Watched, "watched"),
    (State::Undone, "undone"),
];

fn name_of(state: State) -> &'static str {
    STATES.iter().find(|(known, _)| *known == state).expect("every state has a name").1
}

pub(crate) fn state_named(name: &str) -> Result<State> {
    let known = STATES.iter().find(|(_, known)| *known == name);
    Ok(known.ok_or_else(|| Error::failed(format!("{name:?} is not a step's state")))?.0)
}

/// A step's row, as it bears on one command.
pub(crate) struct StepRow {
    pub(crate) state: State,
    pub(crate) first_sent_at: Timestamp,
    /// The outside system has asked not to be called about this step just now.
    pub(crate) postponed: bool,
    /// A success's payload, in the command's encoding.
    payload: Option<Vec<u8>>,
    reason: Option<String>,
}

impl StepRow {
    pub(crate) fn new(command: &Message, state: State) -> Self {
        let first_sent_at = command.envelope.first_sent_at.unwrap_or_else(Timestamp::now);
        Self { state, first_sent_at, postponed: false, payload: None, reason: None }
    }

    pub(crate) fn with_state(self, state: State) -> Self {
        Self { state, ..self }
    }

    /// The row that `apply` leaves, and its answer.
    pub(crate) fn after(command: &Message, outcome: Outcome) -> (Self, Answer) {
        match outcome {
            Outcome::Applied(payload) => {
                (Self { payload: Some(payload), ..Self::new(command, State::Applied) }, Answer::Success)
            }
            Outcome::Refused(reason) => {
                // A reason can quote the command, and Postgres's text can't hold this character.
                let reason = Some(reason.replace('\0', "\u{fffd}"));
                (Self { reason, ..Self::new(command, State::Refused) }, Answer::Refusal)
            }
        }
    }
}

/// Each command's row, if it has one, locked in the order of the keys.
///
/// A missing row is not locked. If another instance writes it first, [`insert`] fails, which rolls this
/// transaction's effect back; the next attempt finds the row.
pub(crate) async fn lock(tx: &mut Transaction, commands: &[&Message]) -> Result<Vec<Option<StepRow>>> {
    let (keys, apps): (Vec<_>, Vec<_>) = commands.iter().map(|command| command.row_id()).unzip();
    let sql = "SELECT place, state, first_sent_at_ms, protobuf, payload, reason, (not_before > now()) IS TRUE
               FROM unnest($1::text[], $2::text[]) WITH ORDINALITY wanted (key, app, place)
               JOIN sagastream.steps ON (steps.key, steps.app) = (wanted.key, wanted.app)
               ORDER BY wanted.key, wanted.app FOR UPDATE OF steps";
    let mut rows: Vec<_> = commands.iter().map(|_| None).collect();
    for found in tx.query(sql, &[&keys, &apps]).await? {
        let index = found.get::<_, i64>(0) as usize - 1;
        let same_encoding = encoding(found.get(3)) == commands[index].envelope.encoding;
        rows[index] = Some(StepRow {
            state: state_named(found.get(1))?,
            first_sent_at: Timestamp::from_millis(found.get::<_, i64>(2).cast_unsigned()),
            payload: found.get::<_, Option<_>>(4).filter(|_| same_encoding),
            reason: found.get(5),
            postponed: found.get(6),
        });
    }
    Ok(rows)
}

/// The rows given to [`write`], as a table. A call is swept if it is not over in five seconds.
macro_rules! given {
    () => {
        "(SELECT *, CASE WHEN command IS NOT NULL THEN now() + interval '5 s' END AS sweep_at
          FROM unnest($1::text[], $2::text[], $3::text[], $4::text[], $5::int8[], $6::bool[],
                      $7::bytea[], $8::text[], $9::bytea[], $10::int4[], $11::int8[], $12::text[])
          AS _ (key, app, saga_id, state, first_sent_at_ms, protobuf,
                payload, reason, command, command_partition, command_offset, traceparent)) given"
    };
}

pub(crate) fn insert(tx: &mut Transaction, rows: Vec<(&Message, StepRow)>) {
    write(tx, concat!("INSERT INTO sagastream.steps SELECT * FROM ", given!()), rows);
}

/// The rows must have been locked.
pub(crate) fn update(tx: &mut Transaction, rows: Vec<(&Message, StepRow)>) {
    let sql = concat!(
        "UPDATE sagastream.steps
         SET written_at = now(),
             (state, protobuf, payload, reason, command, command_partition, command_offset,
              traceparent, sweep_at) =
             (given.state, given.protobuf, given.payload, given.reason,
              given.command, given.command_partition, given.command_offset, given.traceparent, given.sweep_at)
         FROM ",
        given!(),
        " WHERE (steps.key, steps.app) = (given.key, given.app)"
    );
    write(tx, sql, rows);
}

fn write(tx: &mut Transaction, sql: &'static str, mut rows: Vec<(&Message, StepRow)>) {
    if rows.is_empty() {
        return;
    }
    rows.sort_by(|(a, _), (b, _)| a.row_id().cmp(&b.row_id()));
    fn column<T: ToSql + Send + Sync + 'static>(
        rows: &[(&Message, StepRow)],
        value: impl Fn(&Message, &StepRow) -> T,
    ) -> Box<dyn ToSql + Send + Sync> {
        Box::new(rows.iter().map(|(command, row)| value(command, row)).collect::<Vec<_>>())
    }
    let in_call = |row: &StepRow| matches!(row.state, State::Calling | State::Reversing);
    tx.queue(
        sql,
        [
            column(&rows, |command, _| command.row_id().0.to_owned()),
            column(&rows, |command, _| command.row_id().1.to_owned()),
            column(&rows, |command, _| command.saga_id().to_owned()),
            column(&rows, |_, row| name_of(row.state)),
            column(&rows, |_, row| row.first_sent_at.millis().cast_signed()),
            column(&rows, |command, _| command.envelope.encoding == Encoding::Protobuf),
            column(&rows, |_, row| row.payload.clone()),
            column(&rows, |_, row| row.reason.clone()),
            column(&rows, |command, row| in_call(row).then(|| command.record.value.clone())),
            column(&rows, |command, row| in_call(row).then_some(command.record.origin.partition)),
            column(&rows, |command, row| in_call(row).then_some(command.record.origin.offset)),
            column(&rows, |command, row| Some(command.trace().filter(|_| in_call(row))?.to_string())),
        ],
    );
}

/// Writes one row that has been locked. Unlike [`update`] it keeps the `do` of a row that is watched, and
/// can give the row to a later saga with the same id.
pub(crate) fn overwrite(tx: &mut Transaction, command: &Message, row: &StepRow) {
    let (key, app) = command.row_id();
    tx.queue(
        "UPDATE sagastream.steps
         SET state = $3, first_sent_at_ms = $4, payload = $5, written_at = now(),
             protobuf = CASE WHEN $3 = 'watched' THEN protobuf ELSE $6 END,
             command = CASE WHEN $3 = 'watched' THEN command END,
             sweep_at = CASE WHEN $3 = 'watched' THEN now() END
         WHERE (key, app) = ($1, $2)",
        [
            Box::new(key.to_owned()),
            Box::new(app.to_owned()),
            Box::new(name_of(row.state)),
            Box::new(row.first_sent_at.millis().cast_signed()),
            Box::new(row.payload.clone()),
            Box::new(command.envelope.encoding == Encoding::Protobuf),
        ],
    );
}

/// The reply to `command`, with the payload or reason that `row` has kept.
pub(crate) fn reply<'a>(
    types: &Types,
    command: &'a Message,
    answer: Answer,
    row: Option<&'a StepRow>,
) -> Envelope<'a> {
    let kind = match answer {
        Answer::Success => types.applied,
        Answer::Refusal => types.refused,
        Answer::Blocked => types.blocked,
        Answer::Undone => types.undone,
        Answer::NotFound => kinds::NOT_FOUND,
        Answer::StillWorking => kinds::STILL_WORKING,
        Answer::Expired => kinds::EXPIRED,
    };
    let payload = row.and_then(|row| row.payload.as_deref()).filter(|_| answer == Answer::Success);
    let reason = row.and_then(|row| row.reason.as_deref()).unwrap_or("the step was blocked or undone");
    Envelope {
        encoding: command.envelope.encoding,
        kind: kind.into(),
        saga_id: command.saga_id().into(),
        causation_id: Some(command.envelope.message_id.as_ref().into()),
        app: command.envelope.app.as_deref().map(Into::into),
        reason: (answer == Answer::Refusal).then_some(reason.into()),
        payload: payload.unwrap_or_default().into(),
        ..Envelope::default()
    }
}

pub(crate) fn encoding(protobuf: bool) -> Encoding {
    if protobuf { Encoding::Protobuf } else { Encoding::Json }
}
