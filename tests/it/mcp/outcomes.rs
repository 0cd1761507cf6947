//! What an agent is told of a call that went wrong, and what the call path does with its calls.

use serde_json::{Value, json};

use super::{Agent, READ, WRITE, content, order, script, shop, with};
use crate::harness::{Host, Project, assert_mentions, assert_omits};
use crate::outbound::get;

const CONNECTOR: &str = "
manifest: 1
connector: till
version: 1.0.0
auth: { type: none }
actions:
  pay:
    effects: write
    idempotency: keyed
    idempotency_input: key
    deterministic: false
    validated_output: true
    input: { key: { type: string, required: true } }
    output: { receipt: { type: string, required: true }, pin: { type: string, sensitive: true } }
";

fn till() -> Project {
    let methods = ["listEntryPoints", "readRecord", "invokePlugin", "invokeAction"];
    let project = shop(json!({"methods": methods}), "connector: connector.yaml");
    project.write("externals/shop/connector.yaml", CONNECTOR);
    project
}

#[test]
fn a_write_whose_module_dies_is_unknown_and_is_sent_once() {
    let fields = json!({"Note": "paid"});
    let new = json!({"module": "shop", "type": "Order", "fields": fields});
    for (tool, arguments, outcome, advice) in [
        ("shop__refund", json!({}), "unknown", "Do not repeat"),
        ("delete_record", order(), "unknown", "Do not repeat"),
        ("update_record", with(order(), "fields", fields.clone()), "unknown", "Do not repeat"),
        ("shop__pay", json!({}), "unknown", "with this `idempotencyKey`"),
        // It dies in the search for a match, before anything is written.
        ("write_record", new, "unchanged", "Nothing was changed"),
        ("read_record", order(), "unchanged", "may succeed later"),
    ] {
        let project = till();
        let host = project.up();
        let agent = Agent(&host, WRITE);
        agent.result("describe", json!({"module": "shop", "name": "Order"}));
        let calls =
            || project.rogues.details("shop", "call").into_iter().filter(|m| m != "manifest");
        let before = calls().count();
        project.rogues.open("dying");
        let failure = agent.failure(tool, arguments);
        assert_eq!(failure["outcome"], outcome, "{tool}: {failure}");
        assert_mentions(&failure["advice"], &[advice]);
        assert_eq!(failure["idempotencyKey"].is_string(), tool == "shop__pay");
        assert_eq!(calls().count(), before + 1, "{tool}");
    }
}

#[test]
fn an_action_takes_its_key_and_hides_what_is_sensitive() {
    let project = till();
    script(&project, "invokeAction", json!({"receipt": "r-1", "pin": "987654"}));
    let host = project.up();
    let agent = Agent(&host, WRITE);
    let pay = json!({"module": "shop", "name": "till.pay", "idempotencyKey": "order-7"});
    assert_eq!(agent.result("run", pay.clone()), json!({"receipt": "r-1", "pin": "[secret]"}));
    assert_mentions(&project.rogues.asked("shop", "invokeAction")[0], &[r#""key":"order-7""#]);
    let unkeyed = agent.failure("run", with(pay.clone(), "name", "refund"));
    assert_mentions(unkeyed, &["takes no `idempotencyKey`"]);

    script(&project, "invokeAction", json!({"receipt": 1}));
    let failure = agent.failure("run", pay);
    assert_eq!([&failure["outcome"], &failure["idempotencyKey"]], ["unknown", "order-7"]);
}

#[test]
fn no_answer_holds_a_secret_that_a_module_echoes() {
    let secrets = "shop: {module: shop, password: install-password}\n";
    let project = shop(crate::connections_using::keyed(), "")
        .secrets(&[secrets, crate::connections_using::ALICE].concat());
    let leak = "install-password alices-key north";
    script(&project, "readRecord", json!({"Note": leak}));
    let error = json!({"code": "refused", "message": leak});
    project.rogues.script("shop", "invokePlugin", json!({"ok": false, "error": error}));
    let host = project.up();
    let agent = Agent(&host, WRITE);
    assert_eq!(agent.result("read_record", order())["fields"]["Note"], "[secret] [secret] north");
    let failure = agent.failure("shop__refund", json!({}));
    assert_eq!([&failure["outcome"], &failure["message"]], ["failed", "[secret] [secret] north"]);
    assert_eq!(agent.result("search", json!({}))["found"][0]["connections"], json!(["alice"]));
    assert_omits(host.process.stderr(), &["alices-key", "Service started", "serve finished"]);
}

#[test]
fn calls_are_capped_recorded_and_in_the_history() {
    let project = shop(json!({}), "").config("maxRunCostUsd: 1");
    let cost = json!([{"microdollars": 1_500_000, "label": "api"}]);
    project.rogues.script("shop", "invokePlugin", json!({"ok": true, "result": {}, "cost": cost}));
    let host = Host::adopt(&project, project.spawn("up --record calls.jsonl")).started();
    let agent = Agent(&host, "/mcp?write=true&run=agent");
    agent.result("shop__refund", json!({}));
    let capped = agent.failure("shop__refund", json!({}));
    assert_eq!([&capped["outcome"], &capped["error"]], ["unchanged", "cost_cap_exceeded"]);
    assert_eq!(get(&host, "/v1/runs/agent")["microdollars"], 1_500_000);
    let calls = get(&host, "/v1/calls")["calls"].take();
    let is_agents = |call: &&Value| call["method"] == "invokePlugin" && call["run"] == "agent";
    assert_eq!(calls.as_array().unwrap().iter().filter(is_agents).count(), 2, "{calls}");
    host.request("POST", "/v1/runs/agent/end", r#"{"result": null}"#).expect(200);
    assert_mentions(project.read("calls.jsonl"), &["shop.invokePlugin"]);
}

#[test]
fn a_recording_of_an_agent_gives_it_the_same_answers() {
    let session = |host: &Host| {
        let (agent, company) =
            (Agent(host, WRITE), json!({"module": "acme_crm", "type": "Company"}));
        [
            agent.result("write_record", with(company.clone(), "fields", json!({"Name": "Vireo"}))),
            agent.result("list_records", company.clone()),
            agent.result("read_record", with(company, "id", "company-1")),
        ]
    };
    let project = Project::new().bundled();
    let host = Host::adopt(&project, project.spawn("up --record calls.jsonl")).started();
    let recorded = session(&host);
    project.lf("down").exits(0);
    let project = project.module("acme_crm", "replay: ../../calls.jsonl");
    assert_eq!(session(&project.up()), recorded);
}

#[test]
fn a_shutdown_and_an_upgrade_answer_a_call_in_flight_and_wait_for_no_idle_agent() {
    for command in ["upgrade", "down"] {
        let project = shop(json!({}), "");
        let host = project.up();
        let mut idle = Agent(&host.tcp, READ).begin("ping", json!({}));
        idle.next_response().expect(200);
        project.rogues.open("slow");
        let call = Agent(&host.tcp, WRITE).begin("tools/call", json!({"name": "shop__refund"}));
        project.rogues.wait_until_reached("go");
        let ending = project.spawn(command);
        host.process.logged(if command == "down" { "shutting down" } else { "handing over" });
        project.rogues.open("go");
        assert_eq!(content(&call.response().expect(200).json(), false)["text"], "done");
        ending.wait().exits(0);
    }
}

#[test]
fn no_answer_holds_a_key_from_a_modules_own_file() {
    let yaml = "passEnv: [PASSED_SECRET]
env:
  GITHUB_TOKEN: typed-in-file
  apiKey: ${FROM_OUTSIDE}
  HEADER_AUTH: Bearer after-scheme
  DATABASE_URL: postgres://app:in-userinfo@db/shop?sslmode=verify-full&access_token=in-the-query
  TOKEN_FILE: /srv/token
  SORT_KEY: name
  AUTHOR: some-author";
    let project = shop(json!({}), yaml)
        .env("FROM_OUTSIDE", "from-variable")
        .env("PASSED_SECRET", "passed-on");
    let keys = "typed-in-file from-variable passed-on after-scheme in-userinfo in-the-query";
    let settings = "verify-full /srv/token name some-author";
    script(&project, "readRecord", json!({"Note": format!("{keys} {settings}")}));
    let host = project.up();
    let note = Agent(&host, READ).result("read_record", order())["fields"]["Note"].take();
    assert_eq!(note, "[secret] ".repeat(6) + settings);
}
