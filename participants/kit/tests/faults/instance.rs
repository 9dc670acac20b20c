//! The participant's program. A copy of the test binary runs it in place of a test.

use anyhow::Result;
use sagastream_kit::{
    CancellationToken, Database, Error, Found, KafkaSettings, Message, Outcome, OutsideStep, Service, Step,
    Transaction, Types,
};
use std::env;
use std::process::Command;

/// The service's name, the brokers and the database's URL, with spaces between.
const SETTINGS: &str = "KIT_TEST_INSTANCE";

/// `charges` stands for the outside system's own books.
pub(crate) const SCHEMA: &str = "
    CREATE TABLE effects (receipt serial, saga text);
    CREATE TABLE charges (receipt serial, saga text);
    CREATE TABLE poisoned (saga text)";

pub(crate) fn command(name: &str, brokers: &str, url: &str) -> Result<Command> {
    let mut command = Command::new(env::current_exe()?);
    // The first of these tests gets as far as `serve_if_asked`.
    command.args(["commands::", "--test-threads=1", "--nocapture"]);
    command.env(SETTINGS, format!("{name} {brokers} {url}"));
    Ok(command)
}

/// Returns at once, unless this process was started by [`command`].
pub(crate) async fn serve_if_asked() {
    let Ok(settings) = env::var(SETTINGS) else { return };
    let [name, brokers, url] = settings.split(' ').collect::<Vec<_>>()[..] else { panic!("{settings}") };
    sagastream_transport::telemetry::init_logs();
    let serve = async {
        let database = Database::open(url, &[SCHEMA]).await?;
        let service = Service::new(name, KafkaSettings::new(brokers), database.clone());
        service.step(Write).outside_step(Charge(database)).run(CancellationToken::new()).await
    };
    eprintln!("the service ended: {:?}", serve.await);
    std::process::exit(1);
}

fn types(commands: &'static [&'static str]) -> Types {
    Types { commands, applied: "Applied", refused: "Refused", blocked: "Blocked", undone: "Undone" }
}

/// No two runs of a handler give the same receipt, even if one is rolled back.
fn success(receipt: i32) -> Outcome {
    Outcome::Applied(receipt.to_string().into())
}

/// Writes an effect, and then waits for as long as the test keeps the gate closed.
async fn take_effect(tx: &mut Transaction, command: &Message) -> sagastream_kit::Result<i32> {
    let sql = "INSERT INTO effects (saga) VALUES ($1) RETURNING receipt";
    let receipt = tx.query(sql, &[&command.saga_id()]).await?[0].get(0);
    tx.execute("SELECT pg_advisory_xact_lock_shared(1)", &[]).await?;
    Ok(receipt)
}

/// Fails after its write if the saga is in `poisoned`.
struct Write;

impl Step for Write {
    fn types(&self) -> Types {
        types(&["Write"])
    }

    async fn apply(&self, tx: &mut Transaction, command: &Message) -> sagastream_kit::Result<Outcome> {
        let receipt = take_effect(tx, command).await?;
        match tx.execute("SELECT FROM poisoned WHERE saga = $1", &[&command.saga_id()]).await? {
            0 => Ok(success(receipt)),
            _ => Err(Error::failed("it is poisoned")),
        }
    }

    async fn undo(&self, _: &mut Transaction, _: &Message) -> sagastream_kit::Result<()> {
        unreachable!("no undo is sent")
    }
}

/// An outside system that charges at every call, so that a second call shows. Each charge commits by
/// itself.
struct Charge(Database);

impl OutsideStep for Charge {
    fn types(&self) -> Types {
        types(&["Charge"])
    }

    fn check(&self, _: &Message) -> sagastream_kit::Result<()> {
        Ok(())
    }

    async fn apply(&self, command: &Message) -> sagastream_kit::Result<Outcome> {
        let sql = "INSERT INTO charges (saga) VALUES ($1) RETURNING receipt";
        Ok(success(self.0.query(sql, &[&command.saga_id()]).await?[0].get(0)))
    }

    async fn look_up(&self, command: &Message) -> sagastream_kit::Result<Found> {
        let charges =
            self.0.query("SELECT receipt FROM charges WHERE saga = $1", &[&command.saga_id()]).await?;
        Ok(charges.first().map_or(Found::Nothing, |charge| Found::Outcome(success(charge.get(0)))))
    }

    async fn void(&self, _: &Message) -> sagastream_kit::Result<Found> {
        unreachable!("no block is sent")
    }

    async fn undo(&self, _: &Message) -> sagastream_kit::Result<()> {
        unreachable!("no undo is sent")
    }

    async fn record(
        &self,
        tx: &mut Transaction,
        applied: &[(&Message, &[u8])],
        _: &[&Message],
    ) -> sagastream_kit::Result<()> {
        for (command, _) in applied {
            take_effect(tx, command).await?;
        }
        Ok(())
    }
}
