//! Hosts that share one PostgreSQL.

mod announcing;
mod contention;
mod failover;
mod libpq;
mod migrating;
mod outage;
mod pooler;
mod sharing;
mod starting;

use std::sync::Arc;

use lf_protocol::slots::{Settings, Store};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::harness::postgres::{CORE, Schema};
use crate::harness::{Client, Door, Project};
use crate::outbound::peers::Shop;

/// Two projects, as on two machines, that have nothing in common but the database and `shop`.
pub fn pair(schema: &Schema, shop: &Shop, yaml: &str) -> [Project; 2] {
    [(); 2].map(|()| schema.serve(shop.project(&format!("{CORE}\n{yaml}"))))
}

pub fn runtime() -> Runtime {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap()
}

pub fn parse<T: DeserializeOwned>(params: Value) -> T {
    serde_json::from_value(params).unwrap()
}

fn settings(schema: &Schema) -> Settings {
    parse(json!({"url": schema.url, "schema": schema.name}))
}

/// A store in this process, with connections of its own, as a host has.
async fn open_store(schema: &Schema) -> Arc<dyn Store> {
    let store = lf_postgres::store();
    store.open(parse(json!({"settings": settings(schema)}))).await.unwrap();
    store
}

/// Adds one to a counter by compare-and-set. `None` is a refusal, which may or may not have
/// written.
fn increment(host: &Client) -> Option<()> {
    let ask = |op: Value| {
        Some(Door::kv_route(host, "shop").post(op)).filter(|response| response.status == 200)
    };
    loop {
        let mut op = json!({"op": "compareAndSet", "key": "n", "value": 1});
        if let Some(held) = ask(json!({"op": "get", "key": "n"}))?.json()["value"].as_u64() {
            (op["expected"], op["value"]) = (held.into(), (held + 1).into());
        }
        if ask(op)?.json()["wrote"] == true {
            return Some(());
        }
    }
}

fn counter(host: &Client) -> u64 {
    Door::kv_route(host, "shop").ask(json!({"op": "get", "key": "n"}))["value"].as_u64().unwrap()
}
