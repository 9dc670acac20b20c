//! What takes a clock that the test moves, or a look at a single step.

use super::*;
use crate::Sagas;
use crate::inbox::Batch;
use sagastream_proto::Encoding;
use sagastream_topology::{self as topology, Definition};
use tempfile::TempDir;

const NOW: Timestamp = Timestamp::from_millis(1_800_000_000_000);

fn order_task(folder: &TempDir) -> Task<Sagas> {
    let order =
        Definition::from_toml("order.toml", include_str!("../../../topology/sagas/order.toml")).unwrap();
    let program = Program::offline(Sagas::new("app", topology::Machine::new("app", vec![order]).unwrap()), 1);
    let inputs = vec![Position { topic: "app.requests".into(), partition: 0, offset: 0 }];
    let store = Store::open(folder.path()).unwrap();
    Task::open(0, Arc::new(program), store, Checkpoint { lineage: 1, inputs }, 0, NOW).unwrap()
}

fn inbox_of<'a>(items: impl IntoIterator<Item = Item<'a>>) -> Inbox {
    let (mut inbox, mut batch) = (Inbox::default(), Batch::default());
    items.into_iter().for_each(|item| batch.push(item));
    inbox.push(batch);
    inbox
}

fn starts(count: usize, order: &str) -> Inbox {
    let payload = format!(r#"{{"order":"{order}","stock":1,"payment":1}}"#);
    let start = |id| {
        format!(r#"{{"messageId":"m","type":"StartSaga","sagaId":{id},"saga":"order","payload":{payload}}}"#)
    };
    let values: Vec<String> = (0..count).map(start).collect();
    inbox_of(values.iter().map(|value| {
        let (encoding, value) = (Encoding::Json, value.as_bytes());
        Item::Record(Record {
            input: 0,
            offset: 0,
            written_at: None,
            encoding,
            trace: None,
            origin: None,
            value,
        })
    }))
}

fn commit(task: &mut Task<Sagas>, inbox: &mut Inbox, now: Timestamp) -> Outputs {
    let mut outputs = Outputs::default();
    task.step(inbox, now, &mut outputs).unwrap();
    task.committed(Some(0), now).unwrap();
    outputs
}

#[test]
fn a_clock_that_is_set_back_times_out_no_new_saga() {
    let folder = TempDir::new().unwrap();
    let (mut task, ahead) = (order_task(&folder), NOW + Duration::from_secs(3600));
    let caught_up = |as_of| inbox_of([Item::CaughtUp(CaughtUp { as_of, brokers_back_at: NOW })]);
    commit(&mut task, &mut caught_up(ahead), ahead);

    assert!(!commit(&mut task, &mut starts(1, ""), NOW).is_empty());
    assert!(commit(&mut task, &mut Inbox::default(), NOW).is_empty());
    let due = NOW + Duration::from_secs(10);
    assert!(!commit(&mut task, &mut caught_up(due), due).is_empty());
}

#[test]
fn small_messages_for_large_sagas_do_not_bring_them_all_into_memory() {
    let folder = TempDir::new().unwrap();
    let (mut task, mut inbox) = (order_task(&folder), starts(30, &"x".repeat(800_000)));
    let mut now = NOW;
    while !inbox.is_empty() || !task.cache.is_empty() {
        now = now + STORE_INTERVAL;
        commit(&mut task, &mut inbox, now);
    }

    let mut conflicts = starts(30, "");
    let first = commit(&mut task, &mut conflicts, now).dead_letters;
    assert!(first < 30);
    assert_eq!(first + commit(&mut task, &mut conflicts, now).dead_letters, 30);
}
