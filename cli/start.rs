//! `sagastream start`: starts a saga, and can wait for its end.

use crate::client::Connection;
use crate::exit::Exit;
use crate::filter::duration;
use crate::payload::Payload;
use crate::signature::not_blank;
use crate::view::{self, plain, saga, shell_word, span};
use anyhow::Result;
use sagastream_console::{Accepted, StartRequest};
use sagastream_topology::Status;
use std::time::{Duration, Instant};

/// A longer wait is made of several requests, which is safe because the same start twice is one saga.
const LONGEST_REQUEST: Duration = Duration::from_secs(15);

/// Start a saga
#[derive(clap::Args)]
#[command(after_help = r#"Examples:
  sagastream start order --id order-5001 --payload @order.json --wait
  sagastream start booking --payload '{"booking": {"id": 1}, "room": {}, "payment": {}}'

With --wait, the exit code is 0 if it completed, 7 if it was undone, 8 if it parked, and 9 if it still runs."#)]
pub(crate) struct Args {
    /// The definition's name. It may be left out where the application has only one
    saga: Option<String>,
    /// The saga's id. With one, repeating the command is harmless [default: a new UUID]
    #[arg(long, value_parser = not_blank)]
    id: Option<String>,
    #[command(flatten)]
    payload: Payload,
    /// Wait until it ends or parks, for at most this long [default: 1m]
    #[arg(long, value_name = "TIME", value_parser = duration, num_args = 0..=1, default_missing_value = "1m")]
    wait: Option<Duration>,
    #[command(flatten)]
    connection: Connection,
}

pub(crate) async fn run(Args { saga, id, payload, wait, connection }: Args) -> Result<()> {
    let client = connection.open()?;
    let id = id.unwrap_or_else(|| uuid::Uuid::now_v7().to_string());
    let request = StartRequest { saga_id: Some(id.clone()), saga, payload: payload.read()? };
    let send = async |route: &str| {
        client.post::<Accepted>(route, &request).await.map_err(|error| match Exit::of(&error) {
            // With the id, a start whose fate is unknown can be repeated.
            Some(Exit::Unreachable) => error.context(format!("starting {}", plain(&id))),
            _ => error,
        })
    };
    let follow = format!("sagastream describe {}", shell_word(&id));
    let Some(patience) = wait else {
        return view::show(&connection, &send("/sagas").await?, |answer| {
            let fate = match answer.status.as_str() {
                "accepted" => "is accepted".into(),
                status => format!("was started before, and is {}", plain(status)),
            };
            format!("{} {fate}. To follow it:\n  {follow}\n", plain(&id))
        });
    };
    let began = Instant::now();
    loop {
        let left = patience.saturating_sub(began.elapsed());
        let answer = send(&format!("/sagas?wait={}ms", left.min(LONGEST_REQUEST).as_millis().max(1))).await?;
        if let Some(detail) = answer.saga()? {
            view::show(&connection, &answer, |_| saga::explanation(&detail))?;
            return match detail.description.status {
                Status::Completed => Ok(()),
                Status::Compensated | Status::Abandoned => Exit::Undone.silently(),
                Status::Parked => Exit::Parked.silently(),
                Status::Running | Status::Compensating => Exit::Pending.silently(),
            };
        } else if left <= LONGEST_REQUEST {
            let text =
                format!("{} has not ended after {}. To see why:\n  {follow}\n", plain(&id), span(patience));
            view::show(&connection, &answer, |_| text)?;
            return Exit::Pending.silently();
        }
    }
}
