//! Every step of the example sagas passes on the shop's services, beside a running processor.

use crate::run::{Run, SAGASTREAM};
use crate::servers::Servers;
use anyhow::Result;
use sagastream_auditor::{Article, Catalogue, Storefront};
use sagastream_proto::Encoding;
use sagastream_stack::{DataFolder, DatabaseServer, Extent, Plan, Role, Shop};
use serde_json::json;

const SUPPLY: i64 = 1_000;

const STOCK: [&str; 2] = [
    r#"{"orderId": {{number}}, "items": [{"sku": "PEN", "qty": 2}]}"#,
    r#"{"orderId": {{number}}, "items": [{"sku": "INK", "qty": 2}]}"#,
];
const STOCK_IN_PROTOBUF: [&str; 2] = [
    r#"{"1": {{number}}, "2": [{"1": "PEN", "2": 2}]}"#,
    r#"{"1": {{number}}, "2": [{"1": "INK", "2": 2}]}"#,
];
const PAYMENT: [&str; 2] = [
    r#"{"orderId": {{number}}, "amount": 500, "currency": "EUR", "card": "tok_visa", "phone": "555-0100"}"#,
    r#"{"orderId": {{number}}, "amount": 500, "currency": "EUR", "card": "tok_declined"}"#,
];
const PAYMENT_IN_PROTOBUF: [&str; 2] = [
    r#"{"1": {{number}}, "2": 500, "3": "EUR", "4": "tok_visa"}"#,
    r#"{"1": {{number}}, "2": 500, "3": "EUR", "4": "tok_declined"}"#,
];
/// The second customer has another order open, and is a guest.
const ORDER: [&str; 2] = [
    r#"{"orderId": {{number}}, "customerId": "{{text}}", "amount": 5000}"#,
    r#"{"orderId": {{number}}, "customerId": "busy", "guest": true}"#,
];
const SHIPMENT: [&str; 2] =
    [r#"{"orderId": {{number}}, "address": "1 Main Street", "country": "VN"}"#, r#"{"orderId": {{number}}}"#];

struct Examinee {
    shop: Shop,
    folder: DataFolder,
}

impl Examinee {
    async fn start() -> Result<Self> {
        let (servers, folder) = (Servers::share().await?, DataFolder::temporary()?);
        let plan = Plan {
            sagastream: SAGASTREAM.into(),
            shop: env!("CARGO_BIN_EXE_shop").into(),
            saga: include_str!("../../topology/sagas/order.toml").into(),
            extent: Extent::Whole {
                payment_first: include_str!("../../topology/sagas/payment-first.toml").into(),
                five_steps: include_str!("../../topology/sagas/five-steps.toml").into(),
            },
            encoding: Encoding::Json,
            brokers: servers.kafka.brokers(),
            database: servers.postgres.server().clone(),
            prefix: Plan::unique_prefix("test"),
        };
        let shop = Shop::start(&folder, plan).await?;
        let catalogue = Catalogue::from([("PEN".into(), Article { price: 250, supply: SUPPLY })]);
        Storefront::new(&shop.access())?.stock(&catalogue).await?;
        Ok(Self { shop, folder })
    }

    /// Asserts that the step passes. `file` is the name of a saga's file in the shop's folder.
    async fn pass(
        &self,
        file: &str,
        step: &str,
        [accepted, refused]: [&str; 2],
        more: &[&str],
    ) -> Result<Run> {
        let arguments = [&["--step", step, "--payload", accepted, "--refused", refused], more].concat();
        let saga = self.folder.path().join(format!("shop/{file}.toml"));
        let run = Run::agreed(&saga, &self.shop.plan().brokers, &arguments).await?;
        run.assert_passed();
        assert!(run.remnants().is_empty() || run.errors.contains("The step has no undo"));
        Ok(run)
    }
}

async fn execute(database: &str, sql: &str) -> Result<()> {
    Ok(database.parse::<DatabaseServer>()?.connect().await?.batch_execute(sql).await?)
}

async fn order_saga(it: &Examinee) -> Result<()> {
    let run = it.pass("saga", "reserve", STOCK, &[]).await?;
    assert_eq!(run.cells("not tried"), ["any: ask, block (no saga sends that to this step)"]);
    it.pass("saga", "reserve", STOCK_IN_PROTOBUF, &["--encoding", "protobuf"]).await?;
    let stock = it.shop.get(Role::Inventory, "/stock/PEN").await?;
    assert_eq!([&stock["onHand"], &stock["held"]], [&json!(SUPPLY), &json!(0)]);

    it.pass("saga", "charge", PAYMENT, &[]).await?;
    it.pass("saga", "charge", PAYMENT_IN_PROTOBUF, &["--encoding", "protobuf"]).await.map(drop)
}

async fn payment_first(it: &Examinee) -> Result<()> {
    it.pass("payment-first", "hold", PAYMENT, &[]).await?;

    for id in 100..200 {
        let hold = json!({"key": format!("hold-{id}"), "orderId": id, "amount": 500, "currency": "EUR", "card": "tok_visa"});
        it.shop.post(Role::GatewaySimulator, "/holds", &hold).await?;
    }
    let holds = ["--first-number", "100", "--result", r#"hold={"key": "hold-{{number}}"}"#];
    it.pass("payment-first", "capture", PAYMENT, &holds).await.map(drop)
}

async fn five_steps(it: &Examinee) -> Result<()> {
    let access = it.shop.access();
    execute(&access.orders_database, "INSERT INTO open_orders VALUES (1, 'busy')").await?;
    it.pass("five-steps", "open", ORDER, &[]).await?;
    it.pass("five-steps", "send-password", PAYMENT, &[]).await?;

    let sql = "INSERT INTO passwords SELECT generate_series(200, 299), '555-0100', '123456'";
    execute(&access.payment_database, sql).await?;
    let (right, wrong) = (r#"password={"password": "123456"}"#, r#"password={"password": "654321"}"#);
    let tries = ["--first-number", "200", "--result", right, "--refused-result", wrong];
    it.pass("five-steps", "password", [PAYMENT[0]; 2], &tries).await?;

    it.pass("five-steps", "reward", ORDER, &[]).await?;
    let run =
        it.pass("five-steps", "ship", SHIPMENT, &["--result", "reserve={}", "--first-number", "300"]).await?;
    let mut shipped = Vec::new();
    for id in 300..400 {
        shipped.extend(it.shop.get(Role::Shipping, &format!("/shipments/{id}")).await.map(|_| id));
    }
    assert!(run.errors.contains(&format!("step `ship` {} times", shipped.len())));
    assert_eq!(run.remnants().len(), shipped.len());
    for (remnant, id) in run.remnants().into_iter().zip(shipped) {
        assert!(remnant.contains(&format!(r#"applied  {{"orderId": {id},"#)), "{remnant}");
    }
    Ok(())
}

#[tokio::test]
async fn every_step_that_the_shop_serves_passes_and_what_stays_is_listed() -> Result<()> {
    let it = Examinee::start().await?;
    tokio::try_join!(order_saga(&it), payment_first(&it), five_steps(&it))?;
    let letters = Servers::share().await?.records(&format!("{}.dlt", it.shop.plan().app()))?;
    assert_eq!(letters, 0, "the processor skips the answers");
    Ok(())
}
