//! Listing awaits, and making each only once.

use serde_json::{Value, json};

use super::{desk_of_two, reply, wake, with};
use crate::harness::{assert_mentions, in_parallel};
use crate::outbound::{get, post};

fn request(using: &str, key: &str) -> Value {
    json!({"module": "shop", "using": using, "recordId": "88", "edge": "Pushed", "idempotencyKey": key})
}

fn ids(page: &Value) -> Vec<&Value> {
    page["awaits"].as_array().unwrap().iter().map(|listed| &listed["id"]).collect()
}

#[test]
fn an_idempotency_key_makes_one_await_however_often_it_is_sent() {
    let (_shop, project) = desk_of_two("");
    let host = project.up();

    let made = in_parallel(8, |_| post(&host, "/v1/awaits", request("ada", "order-1")));
    let host = host.crash(&project);
    wake(&host, json!({"arrivals": [reply("Pushed", "r1")], "using": "ada"})).expect(202);
    let ended = get(&host, &format!("/v1/awaits/{}?wait=30s", made[0]["id"].as_str().unwrap()));

    assert!(made.iter().all(|one| *one == made[0]));
    assert_eq!(ended["status"], "landed");
    assert_eq!(post(&host, "/v1/awaits", request("ada", "order-1")), ended);
    assert_eq!(ids(&get(&host, "/v1/awaits")), [&ended["id"]]);
    let different = with(request("ada", "order-1"), "/recordId", "89").to_string();
    assert_mentions(
        host.request("POST", "/v1/awaits", &different).expect(409).json(),
        &["use a new key"],
    );
    assert_ne!(post(&host, "/v1/awaits", request("bob", "order-1"))["id"], ended["id"]);
    for key in [String::new(), "k".repeat(256)] {
        host.request("POST", "/v1/awaits", &request("ada", &key).to_string()).expect(400);
    }
}

#[test]
fn awaits_are_listed_by_connection_and_status_in_pages() {
    let (_shop, project) = desk_of_two("");
    let host = project.up();
    let made = [("ada", "1"), ("bob", "2"), ("ada", "3"), ("ada", "4")]
        .map(|(using, key)| post(&host, "/v1/awaits", request(using, key))["id"].clone());
    host.request("DELETE", &format!("/v1/awaits/{}", made[2].as_str().unwrap()), "").expect(200);

    let first = get(&host, "/v1/awaits?using=ada&limit=2");
    let last = get(&host, &format!("/v1/awaits?using=ada&limit=2&after={}", first["next"]));

    assert_eq!(ids(&first), [&made[0], &made[2]]);
    assert_eq!(first["awaits"][0]["request"], request("ada", "1"));
    assert_eq!((ids(&last), last.get("next")), (vec![&made[3]], None));
    assert_eq!(ids(&get(&host, "/v1/awaits?module=shop&status=cancelled")), [&made[2]]);
    assert_eq!(ids(&get(&host, "/v1/awaits?status=pending")), [&made[0], &made[1], &made[3]]);
    assert!(ids(&get(&host, "/v1/awaits?module=sho")).is_empty());
    assert_mentions(
        project.lf("awaits shop --using bob").exits(0).stdout,
        &[made[1].as_str().unwrap(), "88 Pushed"],
    );
}
