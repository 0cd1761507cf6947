//! Created listens on hosts that share a store.

use serde_json::json;

use super::created::{delete, put};
use super::{ENSURE, REMOVE, deliver, desk, reply, wait_for_identity};
use crate::harness::eventually;
use crate::harness::postgres::Schema;
use crate::outbound::peers::Server;
use crate::outbound::{emit, get, numbers};
use crate::postgres::pair;

#[test]
#[ignore = "needs PostgreSQL"]
fn every_host_serves_a_listen_that_one_has_created() {
    let (schema, shop, app) = (Schema::new(), desk(json!({})), Server::answering(200));
    let projects = pair(&schema, &shop, "");
    let [first, second] = [projects[0].up(), projects[1].up()];

    put(&first, "hooked", json!({"module": "shop", "edge": "Hooked"}));
    let ensured = &shop.calls(ENSURE)[0];
    deliver(&second, ensured, &[reply("Hooked", "r1")]).expect(200);
    wait_for_identity(&second, "hooked", "r1");

    put(&second, "fired", json!({"module": "shop", "fire": {"url": app.url}}));
    eventually("the first host hears of it unasked", || first.status()["createdListens"] == 2);
    emit(&first, [1]);
    assert_eq!(numbers(&[app.receives(1)[0].json()]), [1]);
    assert!(shop.calls(REMOVE).is_empty(), "no host has withdrawn what the other subscribed");

    assert!(delete(&second, "hooked"));
    shop.is_asked(REMOVE, 1);
    assert_eq!(get(&first, "/v1/listens")["listens"].as_array().unwrap().len(), 1);
}
