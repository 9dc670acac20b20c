//! `sagastream event`: an outside event, for a saga that waits for it.

use crate::action::act_on_one;
use crate::client::Connection;
use crate::payload::Payload;
use crate::signature::not_blank;
use sagastream_console::EventRequest;

/// Send a saga an outside event, such as an approval
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  sagastream event order-5001 PasswordEntered --payload '{\"code\": \"493817\"}'"
)]
pub(crate) struct Args {
    /// The saga's id
    #[arg(value_parser = not_blank)]
    id: String,
    /// The event's type, as the definition names it
    #[arg(value_name = "TYPE")]
    kind: String,
    #[command(flatten)]
    payload: Payload,
    /// Why, for an event that says no
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    /// With one, repeating the command is harmless
    #[arg(long, value_name = "ID", value_parser = not_blank)]
    message_id: Option<String>,
    #[command(flatten)]
    connection: Connection,
}

pub(crate) async fn run(
    Args { id, kind, payload, reason, message_id, connection }: Args,
) -> anyhow::Result<()> {
    let request = EventRequest { kind, payload: payload.read()?, reason, message_id };
    act_on_one(&connection, &id, "events", &request).await
}
