//! A built definition is the same as one that is read.

use crate::{EVERY_KEY, read};
use sagastream_topology::{Definition, DefinitionBuilder, StepBuilder};
use std::time::Duration;

fn booking(name: &str, participant: &str, [send, success, refusal]: [&str; 3]) -> StepBuilder {
    StepBuilder::new(name).participant(participant).action(send, success, refusal)
}

fn trip(steps: impl IntoIterator<Item = StepBuilder>) -> DefinitionBuilder {
    let builder = steps.into_iter().fold(Definition::builder("every-key"), DefinitionBuilder::step);
    builder.outcome_topic("trip.events").completed("BOOKED", "TripBooked").compensated("OFF", "TripOff")
}

fn approval(name: &str) -> StepBuilder {
    StepBuilder::new(name).wait(&format!("{name}-given"), Duration::from_secs(1))
}

#[test]
fn the_builder_sets_every_key_and_gives_the_version_that_the_file_gives() {
    let builder = trip([
        StepBuilder::new("approve")
            .state("AWAITING_APPROVAL")
            .wait("Approved", Duration::from_hours(48))
            .wait_refusal("Declined")
            .on_refusal("DECLINED", "TripDeclined"),
        booking("code", "guard", ["CheckCode", "CodeRight", "CodeWrong"])
            .read_only()
            .wait_tries(3)
            .wait("CodeEntered", Duration::from_secs(90))
            .timeout(Duration::from_millis(1500))
            .retry_on_timeout()
            .attempts(4),
        booking("flight", "airline", ["BookFlight", "FlightBooked", "FlightFull"])
            .compensatable()
            .group("book")
            .input("flight")
            .undo("CancelFlight", "FlightCancelled")
            .undo_state("CANCELLING")
            .undo_timeout(Duration::from_mins(2))
            .undo_on_timeout(),
        booking("hotel", "hotel", ["BookRoom", "RoomBooked", "HotelFull"])
            .group("book")
            .input("hotel")
            .optional()
            .undo("CancelRoom", "RoomCancelled")
            .undo_on_timeout(),
        booking("pay", "bank", ["Pay", "Paid", "NotPaid"])
            .pivot()
            .results(&["flight", "hotel"])
            .ask("FindPayment")
            .block("StopPayment", "PaymentStopped")
            .ask_on_timeout(),
        booking("mail", "mailer", ["SendTickets", "TicketsSent", "BadAddress"]).retriable(),
    ]);
    let builder =
        builder.retention(Duration::from_hours(36)).outcome_payload("trip").abandoned("LOST", "TripLost");
    let built = builder.build().unwrap();
    assert_eq!((built.version(), &built), (read(EVERY_KEY).version(), &read(EVERY_KEY)));
    assert_eq!(builder.to_toml().parse::<toml::Table>(), EVERY_KEY.parse());
}

#[test]
fn an_error_gives_the_files_rule_and_names_the_step() {
    let error = |builder: DefinitionBuilder| builder.build().unwrap_err().to_string();
    assert_eq!(
        error(trip([approval("first"), approval("second").wait_tries(0), approval("third")])),
        r#"step "second": `wait.tries` cannot be 0; use 1 to 10"#
    );
    assert_eq!(
        error(trip([approval("first"), booking("pay", "bank", ["Pay", "Paid", "NotPaid"])])),
        r#"step "pay": this `step` has no `on_timeout`; add it, as in on_timeout = "retry""#
    );
    assert!(error(trip([approval("first")]).outcome_topic("a b")).starts_with("`outcome.topic` cannot be"));
    assert!(error(trip([approval("first")]).retention(Duration::MAX)).contains("`retention`"));
}

#[test]
fn text_stays_text_in_a_built_definition() {
    let odd = r#"Đã "xong" \ ''' # x"#;
    let builder = trip([approval("first").state(odd)]);
    assert!(builder.build().unwrap().to_mermaid().contains("Đã"));
    assert_eq!(builder.to_toml().parse::<toml::Table>().unwrap()["step"][0]["state"].as_str(), Some(odd));
    let error =
        trip([approval("first").state("A\"\nkind = \"pivot"), approval("second")]).build().unwrap_err();
    assert_eq!(error.step.unwrap(), "first");
    assert!(error.problem.starts_with("`state` cannot be"), "{}", error.problem);
}
