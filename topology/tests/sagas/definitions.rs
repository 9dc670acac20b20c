//! Reading definitions, and putting them into a machine.

use crate::cast::{FIVE_STEPS, ORDER, TRIP, read};
use proptest::prelude::*;
use sagastream_topology::{Definition, Machine};

#[test]
fn the_way_that_a_file_is_saved_changes_neither_the_definition_nor_its_version() {
    let variants = [
        format!("\u{feff}{ORDER}"),
        ORDER.replace('\n', "\r\n"),
        ORDER.replace(" = ", "\t=").replace('\n', "  \n\n  "),
        ORDER.replace("\"10s\"", "'10000 ms' # the same"),
        format!("retention = \"168h\"\n{ORDER}"),
    ];
    for text in variants {
        assert_eq!((read(&text), read(&text).version()), (read(ORDER), read(ORDER).version()), "{text}");
    }
}

#[test]
fn a_change_of_meaning_is_a_new_version() {
    for (old, new) in [("10s", "11s"), ("PENDING", "NEW"), ("\"charge\"", "\"pay\"")] {
        assert_ne!(read(&ORDER.replace(old, new)).version(), read(ORDER).version());
    }
}

/// Replace the first text by the second: the error is on the first line that has the third, and says the fourth.
#[rustfmt::skip]
const MISTAKES: &[[&str; 4]] = &[
    ["participant", "particpant", "particpant", "unknown key `particpant`; did you mean `participant`?"],
    ["on_timeout", "onTimeout", "onTimeout", "did you mean `on_timeout`?"],
    ["[[step]]", "[[steps]]", "[[steps]]", "did you mean `step`?"],
    ["refusal = \"Pay", "colour = \"Pay", "colour", "unknown key `colour`; use one of `send`, `success`, `refusal`"],
    ["\"pivot\"", "\"pivto\"", "pivto", "`kind` cannot be \"pivto\"; did you mean `pivot`?"],
    ["\"ask\"", "\"cancel\"", "\"cancel\"", "use one of `undo`, `ask`, `retry`"],
    ["\"PENDING\"", "\"PENDING", "PENDING", "invalid TOML"],
    ["\"PENDING\"", "7", "state = 7", "`state` must be a string"],
    ["\"PENDING\"", "\"\"", "state = \"\"", "`state` cannot be \"\""],
    ["\"10s\"", "10", "timeout = 10", "`timeout` must be a length of time; write a whole number and a unit"],
    ["\"10s\"", "\"1.5s\"", "1.5s", "`timeout` must be a length of time"],
    ["\"10s\"", "\"0s\"", "\"0s\"", "`timeout` is out of range"],
    ["\"30s\" }", "\"99999999999999999d\" }", "9999", "`undo.timeout` is out of range"],
    ["timeout = \"10s\"", "attempts = 0", "attempts", "`attempts` cannot be 0; use 1 to 1000"],
    ["timeout = \"10s\"", "attempts = -1", "attempts", "`attempts` must be a small whole number"],
    ["on_timeout = \"undo\"", "", "[[step]]", "this `step` has no `on_timeout`; add it, as in on_timeout = "],
    [", success = \"StockReleased\"", "", "undo = {", "this `undo` has no `success`"],
    ["\"inventory\"", "\"in ventory\"", "in ventory", "`participant` cannot be \"in ventory\"; use 1 to 200 ASCII"],
    ["order.events", "order/events", "order/events", "`outcome.topic` cannot be \"order/events\""],
    ["\"charge\"", "'reserve'", "'reserve'", "two steps are named `reserve`"],
    ["\"PaymentFailed\"", "\"PaymentCaptured\"", "ChargePayment", "is both `do.success` and `do.refusal`"],
    ["\"StockRejected\"", "\"NotFound\"", "NotFound", "`NotFound` is a reply of every participant"],
    ["input = \"stock\"", "kind = \"read-only\"", "undo = {", "step `reserve` is read-only but has an `undo`"],
    ["input = \"stock\"", "kind = 'pivot'", "\"pivot\"", "both `reserve` and `charge` are pivots"],
];

#[test]
fn a_mistake_is_reported_with_its_file_line_and_remedy_however_the_file_is_saved() {
    for [old, new, place, message] in MISTAKES {
        let text = ORDER.replacen(old, new, 1);
        let line = 1 + text.lines().position(|line| line.contains(place)).unwrap();
        for text in [format!("\u{feff}{}", text.replace('\n', "\r\n")), text] {
            let error = Definition::from_toml("order.toml", &text).unwrap_err().to_string();
            assert!(
                error.starts_with(&format!("order.toml:{line}: ")) && error.contains(message),
                "{line}: {error}"
            );
        }
    }
}

#[test]
fn a_saga_of_the_wrong_shape_is_refused() {
    let outcome = &ORDER[ORDER.find("[outcome]").unwrap()..];
    for (text, message) in [
        (String::new(), "the file has no `saga`"),
        ("saga = 'a'".into(), "the file has no [[step]]"),
        ("saga = 'a'\n[step]".into(), "start each with [[step]], in double brackets"),
        (format!("saga = 'a'\nstep = []\n{outcome}"), "the saga has 0 steps"),
        (format!("retention = '30d'\n{ORDER}"), "participants forget a step after 30 days"),
        (ORDER.replace("block =", "# block ="), "this step has no `block`"),
        (ORDER.replace("input = \"payment\"", "group = 'g'"), "the pivot cannot be in a group"),
        (FIVE_STEPS.replace("[\"reserve\"]", "['reward']"), "no step that ends before `ship`"),
        (FIVE_STEPS.replace("input = \"loyalty\"", ""), "is optional but has no `input`"),
        (FIVE_STEPS.replace("PasswordEntered", "CancelSaga"), "a meaning of its own"),
        (ORDER.replace(outcome, ""), "the file has no [outcome]"),
        (
            TRIP.replace("\"read-only\"", "\"pivot\"").replacen("\"undo\"", "\"retry\"", 2),
            "comes after the pivot",
        ),
    ] {
        let error = Definition::from_toml("order.toml", &text).unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }
}

#[test]
fn a_machine_lists_each_topic_once_in_order() {
    let machine = Machine::new("shop", vec![read(TRIP), read(ORDER)]).unwrap();
    let replies = ["airline", "bank", "fraud", "inventory", "payment"].map(|name| format!("{name}.replies"));
    assert_eq!(machine.reply_topics(), replies);
    assert_eq!(
        machine.output_topics().join(" "),
        "airline.commands bank.commands fraud.commands inventory.commands order.events payment.commands trip.events"
    );
}

#[test]
fn a_machine_refuses_names_that_would_be_illegal_or_mean_two_things() {
    let outcomes_on = |topic| vec![read(&ORDER.replace("order.events", topic))];
    for (app, definitions, message) in [
        ("my shop", vec![read(ORDER)], "cannot be named \"my shop\""),
        ("shop", vec![], "no saga to run"),
        ("shop", vec![read(ORDER), read(ORDER)], "two definitions are named `order`"),
        ("shop", outcomes_on("shop.changelog"), "`shop.changelog`, which has another use"),
        ("shop", outcomes_on("payment.replies"), "`payment.replies`, which has another use"),
    ] {
        let error = Machine::new(app, definitions).unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }
}

proptest! {
    #[test]
    fn a_damaged_file_is_read_or_refused_at_one_of_its_lines(at in 0..ORDER.len(), cut in 0..40usize, put in "[\\[\\]{}\"=.,\né0a ]{0,3}") {
        let text = [&ORDER[..at], &put, &ORDER[ORDER.len().min(at + cut)..]].concat();
        if let Err(error) = Definition::from_toml("order.toml", &text) {
            prop_assert!((1..=text.split('\n').count()).contains(&error.line));
        }
    }
}
