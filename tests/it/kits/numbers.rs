//! Numbers keep every digit, and stay ordinary for a module's author.

use serde_json::json;

use super::specimen::{Direct, Kit, on_port};
use crate::harness::{Client, Process, Project, assert_mentions};
use crate::outbound::peers::Shop;

const LONG: &str = "12345678901234567.89";
const NUMBERS: &str = "[12345678901234567.89,0.1000000000000000000001,\
    -123456789012345678901234567890,1.50,0.0,1.0e+2,1e+400,1e-400,0.25,7]";

/// The body of the answer to a call whose params are this text.
fn call(client: &Client, path: &str, method: &str, params: &str) -> String {
    let envelope = format!(r#"{{"method":"{method}","params":{params}}}"#);
    client.request("POST", path, &envelope).expect(200).body
}

pub fn params_results_kv_and_events_keep_every_digit(kit: Kit) {
    let project = kit.installed("").config("listens: {all: {module: specimen}}");
    let host = project.up();
    let call = |method, params: &str| call(&host, "/v1/modules/specimen", method, params);

    for value in [NUMBERS, LONG] {
        let params = format!(r#"{{"op":"set","key":"n","value":{value}}}"#);
        assert_mentions(call("echo", &params), &[value]);
        call("kv", &params);
        assert_mentions(call("rewrite", r#"{"key":"n"}"#), &[value]);
        assert_mentions(call("kv", r#"{"op":"get","key":"n"}"#), &[value]);
        assert_mentions(call("kv", r#"{"op":"list","prefix":""}"#), &[value]);
    }
    for (expected, wrote) in [("12345678901234567.88", "false"), (LONG, "true")] {
        let swap = format!(r#"{{"op":"compareAndSet","key":"n","expected":{expected},"value":0}}"#);
        assert_mentions(call("kv", &swap), &[&format!(r#""wrote":{wrote}"#)]);
    }
    // The door refuses an event with a number that overflows a float.
    let numbers = NUMBERS.replace("1e+400", "1e+300");
    call("push", &format!(r#"{{"events":[{{"payload":{numbers}}}]}}"#));
    assert_mentions(host.request("POST", "/v1/listens/all/claim", "{}").body, &[&numbers]);
}

pub fn ordinary_numbers_compute_as_ever(kit: Kit) {
    let served = kit.serve(&[]);
    assert_eq!(served.client.ask("sum", json!({"a": 1.5, "b": 0.25})).result(), 1.75);
    for params in [r#"{"a":1.50,"b":2.50e-1}"#, r#"{"a":1.50000000000000000001,"b":0.250}"#] {
        assert_mentions(call(&served.client, "/", "sum", params), &[r#""result":1.75"#]);
    }
}

#[test]
fn the_crm_passes_on_the_numbers_of_a_delivery() {
    let project = Project::in_folder("bare");
    let process = Process::spawn(&mut project.command("serve-module @lf/acme-crm"));
    let params = format!(r#"{{"raw":{{"companies":[{{"id":"company-1","Worth":{NUMBERS}}}]}}}}"#);

    assert_mentions(call(&on_port(&process), "/", "preprocessInbound", &params), &[NUMBERS]);
}

#[test]
fn a_command_prints_every_digit_of_an_errors_data() {
    let shop = Shop::new(json!({"methods": ["pay"]}));
    shop.on("pay", |_, _| {
        format!(r#"{{"ok":false,"error":{{"code":"short","message":"no","data":{LONG}}}}}"#)
    });

    assert_mentions(shop.project("").lf("call shop pay --json").exits(1).stdout, &[LONG]);
}
