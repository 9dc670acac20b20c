//! Sagas against model participants, while messages are delayed, reordered, repeated and lost.

use crate::conversation::{Conversation, Record};
use proptest::prelude::*;
use proptest::sample::Index;
use sagastream_proto::Intent;
use sagastream_topology::Status;
use std::collections::{HashMap, HashSet};

#[derive(Clone, Debug)]
enum Move {
    /// A participant reads any command ever sent, and would refuse it if it is new.
    Command {
        which: Index,
        refuse: bool,
    },
    /// The saga reads any reply ever sent.
    Reply(Index),
    Wait(u64),
    Away(u64),
}

fn moves() -> impl Strategy<Value = Vec<Move>> {
    let one = prop_oneof![
        10 => (any::<Index>(), prop::bool::weighted(0.15)).prop_map(|(which, refuse)| Move::Command { which, refuse }),
        10 => any::<Index>().prop_map(Move::Reply),
        1 => (1..400u64).prop_map(Move::Wait),
        1 => (1..60u64).prop_map(Move::Away),
    ];
    prop::collection::vec(one, 0..80)
}

/// A participant's row for one key.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Row {
    Applied,
    Refused,
    Undone,
}

struct World {
    saga: Conversation,
    rows: HashMap<String, Row>,
    replies: Vec<Record>,
}

impl World {
    fn commands(&self) -> Vec<Record> {
        self.saga.log.records.iter().filter(|record| record.envelope.intent.is_some()).cloned().collect()
    }

    fn handle(&mut self, command: &Record, refuse: bool) {
        let (success, refusal) = match &*command.envelope.kind {
            "ReserveStock" => ("StockReserved", "StockRejected"),
            "ChargePayment" => ("PaymentCaptured", "PaymentFailed"),
            "Book" => ("Booked", "Full"),
            "Screen" => ("Cleared", "Flagged"),
            "Pay" => ("Paid", "Declined"),
            "ReleaseStock" => ("StockReleased", ""),
            "CancelOutbound" => ("OutboundCancelled", ""),
            "CancelInbound" => ("InboundCancelled", ""),
            "Refund" => ("Refunded", ""),
            other => panic!("{other} is no command"),
        };
        let key = command.envelope.idempotency_key.as_deref().unwrap().to_owned();
        let row = self.rows.entry(key).or_insert(if refuse { Row::Refused } else { Row::Applied });
        let undo = command.envelope.intent == Some(Intent::Undo);
        if undo {
            *row = Row::Undone;
        }
        self.replies.push(command.answer(if undo || *row == Row::Applied { success } else { refusal }));
    }

    fn play(&mut self, step: Move) {
        match step {
            Move::Command { which, refuse } => self.handle(which.get(&self.commands()), refuse),
            Move::Reply(_) if self.replies.is_empty() => {}
            Move::Reply(which) => _ = self.saga.deliver(which.get(&self.replies)).unwrap(),
            Move::Wait(seconds) => _ = self.saga.wait(seconds),
            Move::Away(seconds) => _ = self.saga.away(seconds),
        }
    }

    /// Delivers every command and its reply, until the saga sends no more.
    fn heal(&mut self) {
        let mut next = 0;
        while let Some(command) = self.commands().get(next) {
            self.handle(command, false);
            let _ = self.saga.deliver(self.replies.last().unwrap()).unwrap();
            next += 1;
        }
    }
}

proptest! {
    #[test]
    fn a_saga_ends_once_with_all_of_its_effects_or_none(is_trip: bool, moves in moves()) {
        let (saga, effects) = if is_trip { (Conversation::trip(), 3) } else { (Conversation::order(), 2) };
        let mut world = World { saga, rows: HashMap::new(), replies: Vec::new() };
        moves.into_iter().for_each(|step| world.play(step));
        world.heal();

        let standing = world.rows.iter().filter(|&(key, &row)| row == Row::Applied && !key.ends_with("/screen"));
        let end = (world.saga.describe().status, standing.count());
        prop_assert!(end == (Status::Completed, effects) || end == (Status::Compensated, 0), "{end:?}");
        let records = &world.saga.log.records;
        let outcome = records.iter().position(|record| record.topic.ends_with(".events"));
        prop_assert_eq!(outcome, Some(records.len() - 1));
        let ids: HashSet<_> = records.iter().map(|record| &record.envelope.message_id).collect();
        prop_assert_eq!(ids.len(), records.len());
    }
}
