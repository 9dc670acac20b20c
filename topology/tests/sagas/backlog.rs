//! A backlog makes sagas slow, never cancelled.

use crate::cast::*;
use sagastream_proto::{Envelope, Timestamp};
use sagastream_topology::{Effects, Gates, Input, Machine, Saga, Status, Tally};
use std::collections::VecDeque;
use std::time::Duration;

/// Many orders over several tasks. It keeps no log, which a driver would.
struct Shop {
    machine: Machine,
    tasks: Vec<Gates>,
    sagas: Vec<Option<Saga>>,
    now: Timestamp,
    wire: Wire,
}

#[derive(Default)]
struct Wire {
    /// The sagas whose commands are unanswered: inventory's, then payment's.
    waiting: [VecDeque<usize>; 2],
    tallies: [usize; Tally::ALL.len()],
}

impl Effects for Wire {
    fn send(&mut self, topic: &str, envelope: &Envelope<'_>) {
        if envelope.intent.is_some() {
            self.waiting[usize::from(topic == "payment.commands")]
                .push_back(envelope.saga_id.parse().unwrap());
        }
    }

    fn tally(&mut self, tally: Tally) {
        self.tallies[tally as usize] += 1;
    }
}

impl Shop {
    fn with_backlog(tasks: usize, orders: usize) -> Self {
        let machine = Machine::new("shop", vec![read(ORDER)]).unwrap();
        let (tasks, now) = (vec![Gates::default(); tasks], Timestamp::from_millis(1));
        let mut shop = Self { machine, tasks, sagas: vec![None; orders], now, wire: Wire::default() };
        let start = Envelope {
            saga: Some("order".into()),
            payload: MEMBER.as_bytes().into(),
            ..message("StartSaga")
        };
        (0..orders).for_each(|order| shop.apply(order, Input::Request(&start)));
        shop
    }

    fn apply(&mut self, order: usize, input: Input<'_>) {
        let task = order % self.tasks.len();
        let (gates, saga) = (&mut self.tasks[task], &mut self.sagas[order]);
        let _ = self.machine.apply(gates, &order.to_string(), saga, input, self.now, &mut self.wire).unwrap();
        while !matches!(input, Input::Admitted)
            && let Some(next) = self.tasks[task].next_admitted(self.now)
        {
            self.apply(next.parse().unwrap(), Input::Admitted);
        }
    }

    /// A tenth of a second, in which each participant answers up to `answers` commands, none of them overdue.
    fn tick(&mut self, answers: usize) {
        self.now = self.now + Duration::from_millis(100);
        let due = self.wire.waiting.each_ref().map(|waiting| waiting.len().min(answers));
        for (participant, (topic, kind)) in
            [("inventory.replies", "StockReserved"), ("payment.replies", "PaymentCaptured")]
                .into_iter()
                .enumerate()
        {
            for _ in 0..due[participant] {
                let order = self.wire.waiting[participant].pop_front().unwrap();
                assert!(
                    self.sagas[order].as_ref().unwrap().deadline().unwrap() > self.now,
                    "{order} timed out"
                );
                self.apply(order, Input::Reply { topic, envelope: &message(kind) });
            }
        }
    }
}

fn message(kind: &'static str) -> Envelope<'static> {
    Envelope { message_id: "m".into(), kind: kind.into(), saga_id: "s".into(), ..Envelope::default() }
}

#[test]
fn a_backlog_of_120_000_against_1_000_commands_a_second_cancels_none_and_wastes_no_time() {
    for tasks in [1, 12] {
        let mut shop = Shop::with_backlog(tasks, 120_000);
        (0..1210).for_each(|_| shop.tick(100));
        assert_eq!(shop.wire.tallies[Tally::Completed as usize], 120_000);
    }
}

#[test]
fn from_a_cold_start_20_000_orders_are_all_admitted_within_three_round_trips() {
    let mut shop = Shop::with_backlog(12, 20_000);
    (0..3).for_each(|_| shop.tick(usize::MAX));
    assert_eq!(shop.tasks.iter().map(Gates::queued).sum::<usize>(), 0);
}

#[test]
fn a_queue_outlives_a_restart_raises_an_alert_and_moves_when_others_park() {
    let driver = driver(ORDER);
    let orders: Vec<_> = (0..252).map(|id| driver.start(&format!("{id:03}"), MEMBER)).collect();
    orders[250].cancel().sends(&["OrderCancelled"]);
    let last = orders[251]
        .away(secs(1))
        .after(600)
        .sends(&[])
        .is(Status::Running, "PENDING")
        .counts(Tally::QueuedLong, 1);
    assert!(last.describe().problem.unwrap().contains("queued"));
    while last.sent().is_empty() && driver.count(Tally::Parked) < 250 {
        last.after(1);
    }
    last.sends(&["ReserveStock"]).reply("StockReserved").sends(&["ChargePayment"]);
}
