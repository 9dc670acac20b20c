//! A whole order saga, from its start to its outcome, on messages that are decoded already.

use criterion::Criterion;
use sagastream_proto::{Envelope, Timestamp, kinds, topics};
use sagastream_rig::{Order, Shape};
use sagastream_topology::{Applied, Definition, Effects, Gates, Input, Machine, Saga, Status, Tally};
use std::hint::black_box;

const ORDER: &str = include_str!("../../topology/sagas/order.toml");
const REPLIES: [(&str, &str); 2] = [("inventory", "StockReserved"), ("payment", "PaymentCaptured")];

/// An order that is confirmed.
pub(crate) struct Conversation {
    machine: Machine,
    pub start: Envelope<'static>,
    /// Each with its topic.
    replies: Vec<(String, Envelope<'static>)>,
    pub outcome: Envelope<'static>,
}

/// Shows each message that is sent to a function.
struct Sent<F>(F);

impl<F: FnMut(&Envelope<'_>)> Effects for Sent<F> {
    fn send(&mut self, _: &str, envelope: &Envelope<'_>) {
        self.0(envelope);
    }

    fn tally(&mut self, _: Tally) {}
}

pub(crate) fn measure(criterion: &mut Criterion) {
    for (name, shape) in crate::shapes() {
        let (conversation, now) = (Conversation::record(Order(1), shape), Timestamp::now());
        criterion.bench_function(&format!("machine/a confirmed order/{name}"), |bencher| {
            bencher.iter(|| {
                assert_eq!(conversation.play(now, |sent| _ = black_box(sent)).status(), Status::Completed)
            });
        });
    }
}

impl Conversation {
    pub(crate) fn record(order: Order, shape: Shape) -> Self {
        let message = |nth, kind: &'static str| Envelope {
            encoding: shape.encoding,
            message_id: order.message_id(nth).into(),
            kind: kind.into(),
            saga_id: order.saga_id().into(),
            ..Envelope::default()
        };
        let (saga, payload) = (Some("order".into()), shape.parts(order).into());
        let mut conversation = Self {
            machine: Machine::new("bench", vec![Definition::from_toml("order.toml", ORDER).unwrap()])
                .unwrap(),
            start: Envelope { saga, payload, ..message(0, kinds::START_SAGA) },
            replies: Vec::new(),
            outcome: Envelope::default(),
        };
        for (nth, (participant, kind)) in (1..).zip(REPLIES) {
            let causation_id = Some(conversation.last_sent().message_id);
            conversation
                .replies
                .push((topics::replies(participant), Envelope { causation_id, ..message(nth, kind) }));
        }
        conversation.outcome = conversation.last_sent();
        assert_eq!(conversation.outcome.kind, "OrderConfirmed");
        conversation
    }

    pub(crate) fn play(&self, now: Timestamp, sent: impl FnMut(&Envelope<'_>)) -> Saga {
        let (mut gates, mut saga, mut effects) = (Gates::default(), None, Sent(sent));
        let replies = self.replies.iter().map(|(topic, envelope)| Input::Reply { topic, envelope });
        for input in [Input::Request(&self.start)].into_iter().chain(replies) {
            let applied =
                self.machine.apply(&mut gates, &self.start.saga_id, &mut saga, input, now, &mut effects);
            assert_eq!(applied.unwrap(), Applied::Changed);
        }
        saga.unwrap()
    }

    fn last_sent(&self) -> Envelope<'static> {
        let mut last = None;
        self.play(Timestamp::now(), |sent| last = Some(sent.clone().into_owned()));
        last.unwrap()
    }
}
