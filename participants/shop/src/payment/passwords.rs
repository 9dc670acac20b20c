//! One-time passwords. Their delivery is simulated: no message is sent, and a route stands in for the phone.

use super::earlier_result;
use crate::http::{Answer, OrderId, Problem, is_name};
use axum::extract::State;
use axum::routing::get;
use axum::{Json, Router};
use sagastream_kit::{Database, Message, Outcome, Result, Step, Transaction, Types};
use sagastream_proto::shop::{Password, Payment};
use serde_json::{Value, json};

pub(super) struct Deliver;

impl Step for Deliver {
    fn types(&self) -> Types {
        Types {
            commands: &["SendPassword"],
            applied: "PasswordSent",
            refused: "PasswordNotSent",
            blocked: "PasswordNotSent",
            undone: "PasswordNotSent",
        }
    }

    async fn apply(&self, tx: &mut Transaction, command: &Message) -> Result<Outcome> {
        let Payment { order_id, phone, .. } = command.payload()?;
        if !is_name(&phone) {
            return Ok(Outcome::Refused("the order has no phone to send a password to".into()));
        }
        // A version 4 UUID is drawn from the system's secure source.
        let password = format!("{:06}", uuid::Uuid::new_v4().as_u128() % 1_000_000);
        let sql = "INSERT INTO passwords VALUES ($1, $2, $3) ON CONFLICT DO NOTHING";
        tx.queue(sql, [Box::new(order_id), Box::new(phone), Box::new(password)]);
        Ok(Outcome::applied())
    }

    async fn undo(&self, tx: &mut Transaction, command: &Message) -> Result<()> {
        let Payment { order_id, .. } = command.payload()?;
        tx.execute("DELETE FROM passwords WHERE order_id = $1", &[&order_id]).await.map(drop)
    }
}

/// Judges one try. The saga counts the tries, and the time.
pub(super) struct Check;

impl Step for Check {
    fn types(&self) -> Types {
        Types {
            commands: &["CheckPassword"],
            applied: "PasswordAccepted",
            refused: "PasswordWrong",
            blocked: "PasswordWrong",
            undone: "PasswordWrong",
        }
    }

    async fn apply(&self, tx: &mut Transaction, command: &Message) -> Result<Outcome> {
        let Payment { order_id, .. } = command.payload()?;
        let Password { password } = earlier_result(command, "password").unwrap_or_default();
        let use_up = "DELETE FROM passwords WHERE order_id = $1 AND password = $2";
        let right = is_name(&password) && tx.execute(use_up, &[&order_id, &password]).await? == 1;
        Ok(if right { Outcome::applied() } else { Outcome::Refused("the password is wrong".into()) })
    }

    /// A password that has been used stays used.
    async fn undo(&self, _: &mut Transaction, _: &Message) -> Result<()> {
        Ok(())
    }
}

pub(super) fn routes(database: Database) -> Router {
    Router::new().route("/simulated-phone/{id}", get(read_phone)).with_state(database)
}

async fn read_phone(State(database): State<Database>, OrderId(id): OrderId) -> Answer<Json<Value>> {
    let row =
        database.query("SELECT phone, password FROM passwords WHERE order_id = $1", &[&id]).await?.pop();
    let row = row.ok_or_else(|| Problem::not_found(format!("order {id} has no unused password")))?;
    let text = |column| row.get::<_, &str>(column);
    Ok(Json(json!({ "orderId": id, "phone": text("phone"), "password": text("password") })))
}
