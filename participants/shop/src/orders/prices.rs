//! The price list, and what a basket costs by it.

use crate::http::{Answer, Problem, check_skus};
use axum::http::StatusCode;
use sagastream_kit::{Database, Result, Row, Transaction};
use serde::{Deserialize, Serialize};
use std::collections::HashMap;

#[derive(Deserialize)]
pub(super) struct Price {
    sku: String,
    amount: i64,
    currency: String,
}

/// What a customer asks for.
#[derive(Clone, Deserialize, PartialEq)]
pub(super) struct Wanted {
    pub(super) sku: String,
    pub(super) qty: i32,
}

#[derive(Debug, Serialize)]
pub(super) struct Line {
    sku: String,
    qty: i32,
    price: i64,
}

pub(super) struct Bill {
    pub(super) lines: Vec<Line>,
    pub(super) amount: i64,
    pub(super) currency: String,
}

pub(super) async fn set(database: &Database, prices: &[Price]) -> Answer<()> {
    let (skus, amounts, currencies): (Vec<_>, Vec<_>, Vec<_>) =
        prices.iter().map(|price| (price.sku.as_str(), price.amount, price.currency.as_str())).collect();
    check_skus(&skus)?;
    for Price { sku, amount, currency } in prices {
        if *amount < 0 {
            return Err(Problem::bad_request(format!("the `amount` of {sku} is negative")));
        } else if currency.len() != 3 || !currency.bytes().all(|letter| letter.is_ascii_uppercase()) {
            return Err(Problem::bad_request(format!("the `currency` of {sku} must be a code such as VND")));
        }
    }
    let sql = "INSERT INTO prices SELECT * FROM unnest($1::text[], $2::int8[], $3::text[]) ORDER BY 1
               ON CONFLICT (sku) DO UPDATE SET amount = excluded.amount, currency = excluded.currency";
    database.query(sql, &[&skus, &amounts, &currencies]).await?;
    Ok(())
}

/// The prices of some SKUs, at one moment.
pub(super) struct PriceList(HashMap<String, (i64, String)>);

impl PriceList {
    pub(super) async fn read(tx: &mut Transaction, skus: &[&str]) -> Result<Self> {
        let rows =
            tx.query("SELECT sku, amount, currency FROM prices WHERE sku = ANY ($1)", &[&skus]).await?;
        Ok(Self(rows.iter().map(|row: &Row| (row.get(0), (row.get(1), row.get(2)))).collect()))
    }

    pub(super) fn bill(&self, items: &[Wanted]) -> Answer<Bill> {
        let refuse = |why: String| Problem::new(StatusCode::UNPROCESSABLE_ENTITY, why);
        let mut bill = Bill { lines: Vec::with_capacity(items.len()), amount: 0, currency: String::new() };
        for Wanted { sku, qty } in items {
            let (price, currency) = self.0.get(sku).ok_or_else(|| refuse(format!("{sku} has no price")))?;
            if bill.lines.is_empty() {
                bill.currency.clone_from(currency);
            } else if *currency != bill.currency {
                return Err(refuse(format!(
                    "{sku} is priced in {currency}, and other items in {}",
                    bill.currency
                )));
            }
            let amount = price.checked_mul((*qty).into()).and_then(|cost| cost.checked_add(bill.amount));
            bill.amount = amount.ok_or_else(|| refuse("the total is too large".into()))?;
            bill.lines.push(Line { sku: sku.clone(), qty: *qty, price: *price });
        }
        Ok(bill)
    }
}
