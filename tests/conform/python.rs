//! The Python example passes.

use crate::seats::{BOOK, REFUSED, Seats};
use anyhow::Result;

#[tokio::test]
async fn two_instances_of_the_python_example_pass_every_cell_and_keep_no_booking() -> Result<()> {
    let seats = Seats::prepare("seats", &[]).await?.start(2).await?;
    let run = seats.conform(&[&BOOK, &REFUSED]).await?;

    run.assert_passed();
    assert!(run.errors.starts_with("This causes REAL EFFECTS."));
    for row in ["none", "applied", "refused", "blocked", "undone", "of an earlier saga"] {
        for command in ["do", "ask", "block", "undo", "settle true", "settle false"] {
            assert!(run.cells("passed").contains(&&*format!("{row}: {command}")), "{row}: {command}");
        }
    }
    assert!(run.report.contains("2 consumers got copies at once"));
    assert_eq!(run.remnants(), [""; 0]);
    assert_eq!(seats.booked().await?, [""; 0]);
    Ok(())
}

#[tokio::test]
async fn cells_that_the_payloads_cannot_reach_are_not_counted_as_passed() -> Result<()> {
    let seats = Seats::prepare("unreached", &[]).await?.start(1).await?;

    let run = seats.conform(&[&BOOK]).await?;
    assert!(run.succeeded);
    assert!(run.cells("not tried").contains(&"refused: undo (no --refused was given)"));
    assert!(run.report.ends_with("0 failed, 6 not tried\n"));

    let run = seats.conform(&[&["--step", "book", "--payload", r#"{"seat": ""}"#]]).await?;
    assert!(run.failure("none: do").contains("Check that --payload succeeds"));
    assert!(run.failure("none: do").contains("no seat was named"));
    assert!(run.cells("not tried").contains(&"applied: undo (its row needs `none: do`, which failed)"));

    let run = seats.conform(&[&["--step", "book", "--payload", r#"{"chair": "{{text}}"}"#]]).await?;
    assert!(run.failure("none: do").contains("became a dead letter: \"`seat` must be a string"));
    Ok(())
}
