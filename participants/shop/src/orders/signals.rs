//! What a customer tells an order's saga: a cancel, or a password.

use super::reading::{self, Order};
use super::{Application, Desk};
use crate::http::{Answer, Problem, check_name};
use crate::saga::{Saga, saga_id};
use sagastream_kit::Event;
use sagastream_proto::shop::Password;

impl Desk {
    /// Asks the saga to turn back, once however often it is called. The saga may still refuse.
    pub(super) async fn cancel(&self, id: i64) -> Answer<Order> {
        let mut tx = self.database.begin().await?;
        let sql = "UPDATE orders SET cancel = 'REQUESTED'
                   WHERE id = $1 AND ended_at IS NULL AND cancel IS NULL RETURNING *";
        let requested = tx.query(sql, &[&id]).await?.pop();
        if requested.is_some() {
            tx.cancel_saga(&self.application.app, &saga_id(id), "the customer cancelled the order")?;
        }
        tx.commit().await?;
        let order = match requested {
            Some(row) => Order::from_row(&row)?,
            None => reading::one(&self.database, id).await?,
        };
        match (order.status.as_str(), &order.cancel_refusal) {
            (status @ ("CONFIRMED" | "ABANDONED"), _) => {
                Err(Problem::conflict(format!("order {id} is {status}, and can no longer be cancelled")))
            }
            (_, Some(why)) => Err(Problem::conflict(format!("order {id} can no longer be cancelled: {why}"))),
            _ => Ok(order),
        }
    }

    /// Passes a password on. The payment service judges it.
    pub(super) async fn enter_password(&self, id: i64, entered: &str) -> Answer<Order> {
        let password = entered.trim().to_owned();
        check_name("password", &password)?;
        let order = reading::one(&self.database, id).await?;
        if order.saga != Saga::FiveSteps {
            return Err(Problem::conflict("only a five-steps order takes a password"));
        } else if order.status != "PENDING" {
            return Err(Problem::conflict(format!("order {id} is {}, and takes no password", order.status)));
        }
        let Application { app, encoding, .. } = &self.application;
        let (saga_id, payload) = (&saga_id(id), &encoding.write(&Password { password }));
        let mut tx = self.database.begin().await?;
        tx.send_event(&Event { app, saga_id, kind: "PasswordEntered", encoding: *encoding, payload })?;
        tx.commit().await?;
        Ok(order)
    }
}
