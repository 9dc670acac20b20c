//! The manual's files and messages are real. Its Rust runs as doctests.

use crate::{EVERY_KEY, MANUAL, ORDER, read};
use sagastream_proto::{Encoding, Envelope, topics};
use sagastream_topology::{Applied, Driver, Message, Status, check};
use serde_json::value::RawValue;

fn blocks(language: &str) -> Vec<&'static str> {
    let fenced = MANUAL.split("```").skip(1).step_by(2);
    fenced.filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n')).collect()
}

#[test]
fn the_manuals_toml_is_quoted_from_files_that_are_tested() {
    let files = [ORDER, EVERY_KEY, include_str!("../../sagas/five-steps.toml")];
    assert_eq!(blocks("toml")[0], ORDER);
    for block in blocks("toml") {
        assert!(files.iter().any(|file| file.contains(block)), "{block}");
    }
}

#[test]
fn each_of_the_manuals_messages_has_its_effect() {
    let order = Driver::new(read(ORDER)).saga("order-1");
    let mut statuses = Vec::new();
    for (block, topic) in blocks("json").into_iter().zip([topics::requests, topics::operations]) {
        for text in serde_json::Deserializer::from_str(block).into_iter::<&RawValue>() {
            let envelope = Envelope::decode(Encoding::Json, text.unwrap().get().as_bytes()).unwrap();
            let message = Message { topic: topic(Driver::APP), envelope };
            assert_eq!(order.try_deliver(&message).unwrap(), Applied::Changed);
            statuses.push(order.describe().status);
        }
    }
    use Status::{Abandoned, Compensating, Running};
    assert_eq!(statuses, [Running, Compensating, Compensating, Abandoned, Abandoned]);
}

#[test]
fn the_manuals_failing_story_is_the_checkers_own() {
    let lines = ORDER.lines().filter(|line| !line.contains("RefundPayment"));
    let careless =
        lines.collect::<Vec<_>>().join("\n").replace(r#"on_timeout = "ask""#, r#"on_timeout = "undo""#);
    assert_eq!(blocks("text")[0], format!("order.toml: {}\n", check(&read(&careless)).unwrap_err()));
}
