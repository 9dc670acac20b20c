//! The auditor, against a real shop's books that have been made wrong.

use crate::fixture::Fixture;
use anyhow::Result;
use sagastream_auditor::Fault::{self, *};
use sagastream_auditor::{Access, Books, CancelAnswer, audit, connect};
use serde_json::{Value, json};
use std::collections::BTreeSet;
use std::fs;

/// One change to the books. In SQL, `{confirmed}`, `{rejected}` and `{cancelled}` are the ids of such orders.
enum Forgery {
    /// A table, and what follows `UPDATE table SET`.
    Update(&'static str, &'static str),
    /// A table, and a condition.
    Delete(&'static str, &'static str),
    /// Gives the cancelled order a refunded payment of the confirmed order's amount.
    RefundedPayment,
    /// Gives the entries that replace the confirmed order's charge, from that and the cancelled order's id.
    Ledger(fn(Value, i64) -> Vec<Value>),
}

use Forgery::{Delete, Ledger, RefundedPayment, Update};

/// A story, what it does to the books, and all that the audit must find.
#[rustfmt::skip]
const CASES: &[(&str, &[Forgery], &[Fault])] = &[
    ("an order never ended",
        &[Update("orders", "status = 'PENDING' WHERE id = {rejected}")], &[NotEnded]),
    ("an order was abandoned",
        &[Update("orders", "status = 'ABANDONED' WHERE id = {rejected}")], &[Abandoned]),
    ("an order was undone although its cancel was refused",
        &[Update("orders", "cancel = 'REFUSED' WHERE id = {cancelled}")], &[CancelMisanswered]),
    ("a hold on a card was left standing",
        &[Ledger(|charge, _| vec![with(with(charge.clone(), "kind", json!("hold")), "key", json!("h")), charge])],
        &[FundsStillHeld]),
    ("an order was lost",
        &[Delete("orders", "id = {rejected}")], &[Lost]),
    ("an order ended for the wrong reason",
        &[Update("orders", "status = 'CANCELLED' WHERE id = {rejected}")], &[WrongEnding]),
    ("an order was mispriced",
        &[Update("orders", "amount = amount - 1 WHERE id = {confirmed}")], &[WrongAmount]),
    ("a confirmed order was not charged",
        &[Ledger(|_, _| vec![]), Delete("payments", "order_id = {confirmed}")], &[NotCharged]),
    ("a confirmed order was refunded",
        &[Ledger(|charge, _| vec![charge.clone(), with(charge, "kind", json!("refund"))])],
        &[NotCharged, PaymentsDisagree]),
    ("a confirmed order was charged twice",
        &[Ledger(|charge, _| vec![charge.clone(), with(charge, "key", json!("another"))])],
        &[ChargedTwice, PaymentsDisagree]),
    ("a confirmed order was charged the wrong amount",
        &[Ledger(|charge, _| vec![with(charge, "amount", json!(1))]),
          Update("payments", "amount = 1 WHERE order_id = {confirmed}")], &[WrongAmount]),
    ("a confirmed order was charged in the wrong currency",
        &[Ledger(|charge, _| vec![with(charge, "currency", json!("USD"))])], &[WrongAmount]),
    ("a cancelled order was charged",
        &[Ledger(|charge, cancelled| vec![charge.clone(), with(charge, "orderId", json!(cancelled))])],
        &[MoneyNotReturned, PaymentsDisagree]),
    ("a cancelled order was charged and refunded, which is fine",
        &[Ledger(|charge, cancelled| {
            let late = with(charge.clone(), "orderId", json!(cancelled));
            vec![charge, late.clone(), with(late, "kind", json!("refund"))]
        }), RefundedPayment], &[]),
    ("payment has no record of a refund",
        &[Ledger(|charge, cancelled| {
            let late = with(charge.clone(), "orderId", json!(cancelled));
            vec![charge, late.clone(), with(late, "kind", json!("refund"))]
        })], &[PaymentsDisagree]),
    ("a cancelled order's charge stands, and one that was never made is refunded",
        &[Ledger(|charge, cancelled| {
            let late = with(charge.clone(), "orderId", json!(cancelled));
            vec![charge, late.clone(), with(with(late, "kind", json!("refund")), "key", json!("another"))]
        }), RefundedPayment], &[WrongRefund]),
    ("a cancelled order was refunded twice",
        &[Ledger(|charge, cancelled| {
            let late = with(charge.clone(), "orderId", json!(cancelled));
            let refund = with(late.clone(), "kind", json!("refund"));
            vec![charge, late, refund.clone(), refund]
        }), RefundedPayment], &[MoneyNotReturned, WrongRefund, PaymentsDisagree]),
    ("a charge belongs to no order",
        &[Ledger(|charge, _| vec![charge.clone(), with(charge, "orderId", json!(-1))])], &[Stray]),
    ("payment has no record of a charge",
        &[Delete("payments", "order_id = {confirmed}")], &[PaymentsDisagree]),
    ("a confirmed order has no stock",
        &[Delete("reservations", "order_id = {confirmed}")], &[StockNotSold]),
    ("a confirmed order's stock was released",
        &[Update("reservations", "state = 'released' WHERE order_id = {confirmed}")], &[StockNotSold]),
    ("a confirmed order got the wrong quantity",
        &[Update("reservations", "items = jsonb_set(items, '{0,qty}', '99') WHERE order_id = {confirmed}")],
        &[StockNotSold]),
    ("a cancelled order holds its stock",
        &[Update("reservations", "state = 'held' WHERE order_id = {cancelled}")], &[StockNotReleased]),
    ("stock is held for nobody",
        &[Update("stock", "on_hand = on_hand - 1, held = 1 WHERE sku = 'SKU-500'")], &[StockNotReleased]),
    ("stock vanished",
        &[Update("stock", "on_hand = on_hand - 1 WHERE sku = 'SKU-500'")],
        &[StockDoesNotAddUp]),
    ("stock was sold to nobody",
        &[Update("stock", "on_hand = on_hand - 1, sold = sold + 1 WHERE sku = 'SKU-500'")], &[StockDoesNotAddUp]),
    ("stock is negative",
        &[Update("stock", "on_hand = on_hand + 1, held = -1 WHERE sku = 'SKU-500'")], &[StockNegative]),
    ("everything was cancelled, and all the books agree",
        &[Update("orders", "status = 'CANCELLED'"),
          Update("reservations", "state = 'released'"),
          Update("stock", "on_hand = on_hand + sold, sold = 0"),
          Delete("payments", "true"),
          Ledger(|_, _| vec![])], &[WrongEnding]),
];

const TABLES: [&str; 4] = ["orders", "reservations", "stock", "payments"];

#[tokio::test]
async fn the_audit_finds_each_way_in_which_books_can_be_wrong() -> Result<()> {
    let mut it = Fixture::start().await?;
    // The workload begins with one order of each ending.
    it.run_workload(3).await?;
    it.clean_audit().await?;
    for &role in it.shop.plan().roles() {
        it.shop.process(role).kill();
    }
    it.accepted.sort_by_key(|it| it.order.should_end);
    let forger = Forger::new(it.shop.access(), [0, 1, 2].map(|ending| it.accepted[ending].order_id)).await?;

    for (story, forgeries, expected) in CASES {
        for forgery in *forgeries {
            forger.forge(forgery).await?;
        }
        let audit = audit(&it.catalogue, &it.accepted, &Books::read(&forger.access).await?);
        let found: BTreeSet<Fault> = audit.findings.iter().map(|finding| finding.fault).collect();
        assert_eq!(found, expected.iter().copied().collect(), "{story}: {audit}");
        forger.restore().await?;
    }

    // The confirmed order's cancel was taken and dropped, and the cancelled order's was said to be too late.
    (it.accepted[0].cancel, it.accepted[2].cancel) = (Some(CancelAnswer::Taken), Some(CancelAnswer::TooLate));
    let audit = audit(&it.catalogue, &it.accepted, &Books::read(&forger.access).await?);
    assert_eq!(
        audit.findings.iter().map(|finding| finding.fault).collect::<Vec<_>>(),
        [CancelMisanswered; 2]
    );
    Ok(())
}

struct Forger {
    access: Access,
    /// Of the confirmed, the rejected and the cancelled order.
    ids: [i64; 3],
    true_ledger: String,
}

impl Forger {
    async fn new(access: Access, ids: [i64; 3]) -> Result<Self> {
        let forger = Self { true_ledger: fs::read_to_string(&access.ledger)?, access, ids };
        for table in TABLES {
            forger.run(table, &format!("CREATE TABLE true_{table} AS TABLE {table}")).await?;
        }
        forger.run("stock", "ALTER TABLE stock DROP CONSTRAINT stock_held_check").await?;
        Ok(forger)
    }

    async fn forge(&self, forgery: &Forgery) -> Result<()> {
        match forgery {
            Update(table, change) => self.run(table, &format!("UPDATE {table} SET {change}")).await,
            Delete(table, condition) => {
                self.run(table, &format!("DELETE FROM {table} WHERE {condition}")).await
            }
            RefundedPayment => {
                let copy =
                    "SELECT 'late', {cancelled}, amount, currency, charge_id, 'refunded' FROM payments";
                self.run("payments", &format!("INSERT INTO payments {copy}")).await
            }
            Ledger(replace) => {
                let mut forged = String::new();
                for line in self.true_ledger.lines() {
                    let entry: Value = serde_json::from_str(line)?;
                    let entries =
                        if entry["kind"] == "charge" { replace(entry, self.ids[2]) } else { vec![entry] };
                    forged.extend(entries.iter().map(|entry| format!("{entry}\n")));
                }
                Ok(fs::write(&self.access.ledger, forged)?)
            }
        }
    }

    async fn restore(&self) -> Result<()> {
        for table in TABLES {
            self.run(table, &format!("DELETE FROM {table}; INSERT INTO {table} TABLE true_{table}")).await?;
        }
        Ok(fs::write(&self.access.ledger, &self.true_ledger)?)
    }

    async fn run(&self, table: &str, sql: &str) -> Result<()> {
        let database = match table {
            "orders" => &self.access.orders_database,
            "payments" => &self.access.payment_database,
            _ => &self.access.inventory_database,
        };
        let names = ["{confirmed}", "{rejected}", "{cancelled}"].into_iter().zip(self.ids);
        let sql = names.fold(sql.to_owned(), |sql, (name, id)| sql.replace(name, &id.to_string()));
        Ok(connect(database).await?.batch_execute(&sql).await?)
    }
}

fn with(mut entry: Value, field: &str, value: Value) -> Value {
    entry[field] = value;
    entry
}
