//! What stops a run before it has any effect.

use crate::run::{Run, SAGASTREAM};
use crate::seats::{BOOK, EXAMPLE, Seats, python};
use crate::servers::Servers;
use anyhow::Result;
use sagastream_stack::DataFolder;
use std::fs::{self, File};
use std::path::Path;
use std::process::Stdio;
use tokio::process::Command;

#[tokio::test]
async fn bad_arguments_are_refused_with_their_cause() -> Result<()> {
    let brokers = Servers::share().await?.kafka.brokers();
    let saga = Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/topology/sagas/payment-first.toml"));
    let refusals: [(&[&str], &str); 6] = [
        (&["pay", "--payload", "{}"], "no step \"pay\" with a participant. It has: hold, reserve, capture"),
        (&["hold", "--payload", "{\"id\": {{id}}}"], "cannot use --payload: it is not JSON"),
        (&["hold", "--payload", "@no-such-file"], "cannot read no-such-file"),
        (&["hold", "--payload", "{\"id\": 1}", "--encoding", "protobuf"], "a field's number, not \"id\""),
        (&["hold", "--payload", "{}", "--result", "reserve={}"], "takes no result of \"reserve\""),
        (&["capture", "--payload", "{}"], "takes the result of `hold`"),
    ];
    for (arguments, cause) in refusals {
        Run::agreed(saga, &brokers, &[&["--step"], arguments].concat()).await?.assert_error(cause);
    }
    Ok(())
}

#[tokio::test]
async fn a_missing_topic_is_named() -> Result<()> {
    let (servers, folder) = (Servers::share().await?, DataFolder::temporary()?);
    let (saga, payload) = (folder.path().join("saga.toml"), folder.path().join("payload.json"));
    fs::write(&saga, fs::read_to_string(Path::new(EXAMPLE).join("saga.toml"))?.replace("\"seats", "\"half"))?;
    fs::write(&payload, "\u{feff}{\r\n\"seat\": \"{{text}}\"\r\n}\r\n")?;
    let arguments = ["--step", "book", "--payload", &format!("@{}", payload.display())];

    Run::agreed(&saga, &servers.kafka.brokers(), &arguments)
        .await?
        .assert_error("has no topic half.commands");
    servers.create_topics("half", &["commands"]).await?;
    Run::agreed(&saga, &servers.kafka.brokers(), &arguments).await?.assert_error("has no topic half.replies");
    Ok(())
}

#[tokio::test]
async fn a_participant_that_is_down_is_left_one_command_with_no_effect() -> Result<()> {
    let seats = Seats::prepare("down", &[]).await?;
    let run = seats.conform(&[&BOOK, &["--timeout", "1"]]).await?;
    run.assert_error("no consumer group reads down.commands, and a `block` sent there had no answer");
    assert_eq!(seats.servers.records("down.commands")?, 1);
    Ok(())
}

#[tokio::test]
async fn nothing_is_sent_until_the_user_agrees() -> Result<()> {
    let seats = Seats::prepare("asked", &[]).await?;
    let conform = |command: &mut Command| {
        command.arg("conform").arg(&seats.saga).args(BOOK);
        command.args(["--timeout", "1", "--brokers", &seats.servers.kafka.brokers()]);
    };
    let on_terminal = async |answer: &str| {
        let keys = seats.saga.with_file_name("keys");
        fs::write(&keys, answer)?;
        let mut command = Command::new(python()?);
        conform(command.args(["-c", "import pty, sys; pty.spawn(sys.argv[1:])", SAGASTREAM]));
        Run::of(command.stdin(File::open(keys)?)).await
    };

    let mut piped = Command::new(SAGASTREAM);
    conform(piped.stdin(Stdio::null()));
    let run = Run::of(&mut piped).await?;
    assert!(run.errors.starts_with("This causes REAL EFFECTS."));
    run.assert_error("agree with --yes");
    let screen = on_terminal("\n").await?.report;
    assert!(screen.contains("Go on? [y/N]") && screen.contains("nothing was sent"));
    assert_eq!(seats.servers.records("asked.commands")?, 0);

    on_terminal("y\n").await?;
    assert_eq!(seats.servers.records("asked.commands")?, 1);
    Ok(())
}
