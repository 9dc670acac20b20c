//! The Python example with one mistake put in, which `conform` must name.

use crate::run::Run;
use crate::seats::{BOOK, REFUSED, Seats};
use anyhow::Result;

async fn conform(name: &str, text: &str, mistake: &str) -> Result<Run> {
    Seats::prepare(name, &[(text, mistake)]).await?.start(1).await?.conform(&[&BOOK, &REFUSED]).await
}

#[tokio::test]
async fn reading_uncommitted_commands_fails_only_the_aborted_one() -> Result<()> {
    let seats =
        Seats::prepare("uncommitted", &[("read_committed", "read_uncommitted")]).await?.start(1).await?;
    let run = seats.conform(&[&BOOK, &REFUSED]).await?;

    let cell = "none: do in an aborted transaction";
    assert_eq!(run.cells("FAILED"), [cell]);
    assert!(run.failure(cell).contains("came SeatBooked"));
    assert!(run.failure(cell).contains("Fix: Set isolation.level=read_committed"));
    assert_eq!(seats.booked().await?, [""; 0], "what the aborted command booked is undone too");
    Ok(())
}

#[tokio::test]
async fn an_undo_that_leaves_no_row_fails_by_the_late_do() -> Result<()> {
    let blocks = r#"case "block" | "undo", None:"#;
    let forgets = r#"case "undo", None:
            return {"type": "SeatReleased"}
        case "block", None:"#;
    let run = conform("rowless", blocks, forgets).await?;

    assert_eq!(run.cells("FAILED"), ["none: undo", "none: undo on each partition at once"]);
    let failure = run.failure("none: undo");
    assert!(failure.contains(r#"`do` was answered "SeatBooked", and "SeatRefused" is due"#));
    assert!(failure.contains("Fix: `undo` before `do` must leave a blocked row"));
    Ok(())
}

#[tokio::test]
async fn running_the_handler_again_fails_the_repeated_do() -> Result<()> {
    let run = conform("repeating", r#"case "do", None:"#, r#"case "do", None | "applied":"#).await?;

    assert!(run.failure("applied: do").contains("is taken"));
    assert!(run.failure("applied: do").contains("Fix: Deduplicate: keep a row"));
    assert!(run.failure("none: do on each partition at once").contains("Fix: Deduplicate under a lock"));
    for cell in ["none: undo", "blocked: do", "undone: do", "refused: do"] {
        assert!(run.cells("passed").contains(&cell), "{cell}");
    }
    Ok(())
}

#[tokio::test]
async fn a_success_whose_payload_changes_fails() -> Result<()> {
    let run = conform("fickle", r#""payload": {}"#, r#""payload": {"code": str(uuid.uuid4())}"#).await?;
    assert!(run.failure("applied: ask").contains("Store the success's payload in the row"));
    assert!(run.cells("passed").contains(&"undone: do"));
    Ok(())
}

#[tokio::test]
async fn each_wrong_field_of_an_answer_is_named() -> Result<()> {
    let copies = r#"message |= {"sagaId": saga_id, "app": body["app"]}"#;
    let spoiled = r#"{"ask": {"app": None}, "block": {"sagaId": "x"}, "settle": {"causationId": "x"}}"#;
    let run = conform("careless", copies, &format!("{copies} | {spoiled}.get(command.intent, {{}})")).await?;

    assert!(run.failure("none: ask").contains("the answer's `app` is missing"));
    assert!(run.failure("none: block").contains(r#"the answer's `sagaId` is "x""#));
    assert!(run.failure("none: settle false").contains(r#"the answer's `causationId` is "x""#));
    Ok(())
}

#[tokio::test]
async fn a_command_that_is_never_answered_fails_and_is_listed_as_in_doubt() -> Result<()> {
    let mute = [("    patiently(lambda: send(producer, topic, message))", "")];
    let seats = Seats::prepare("mute", &mute).await?.start(1).await?;
    let run = seats.conform(&[&BOOK, &["--timeout", "1"]]).await?;

    assert!(run.failure("none: do").contains("`do` had no answer in 1 s"));
    assert_eq!(run.cells("passed"), [""; 0]);
    assert!(run.remnants()[0].contains("may be applied"));
    Ok(())
}
