//! The real shop with payment stopped, and orders piling up behind it.

use crate::fixture::{Fixture, LAST_ITEM, last_item};
use crate::rig::Api;
use anyhow::Result;
use sagastream_auditor::{Article, Ending, GOOD_CARD};
use sagastream_stack::Role;
use std::process::Command;

pub(crate) struct Outage {
    /// Its `accepted` has the orders. `shop.restart(Role::Payment)` ends the outage.
    pub(crate) it: Fixture,
    pub(crate) api: Api,
    /// The participant's name, with the shop's prefix.
    pub(crate) payment: String,
}

impl Outage {
    /// Returns once so many orders have their stock and wait for payment. With the `impatient_saga` they then park.
    pub(crate) async fn start(
        saga: String,
        orders: usize,
        adjust: impl Fn(Role, &mut Command),
    ) -> Result<Self> {
        let mut it = Fixture::start_adjusted(|plan| plan.saga = saga, adjust).await?;
        it.catalogue.insert(LAST_ITEM.into(), Article { price: 395_000, supply: orders as i64 });
        it.storefront.stock(&it.catalogue).await?;
        it.shop.process(Role::Payment).stop().await?;
        let placing = (0..orders).map(|_| it.storefront.place(last_item(1, GOOD_CARD, &[Ending::Confirmed])));
        it.accepted = futures_util::future::try_join_all(placing).await?;
        let api = Api::new(it.shop.url(Role::Processor))?;
        api.until("/counts?state=STOCK_RESERVED", |counts| counts["total"] == orders).await?;
        Ok(Self { payment: format!("{}payment", it.shop.plan().prefix), it, api })
    }
}
