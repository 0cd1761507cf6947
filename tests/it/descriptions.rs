//! `lf schema`: the files' schemas must match the reader, and the OpenAPI description the host.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::harness::issuer::Issuer;
use crate::harness::{Host, Process, Project, assert_mentions, repository};
use crate::outbound::peers::SECRET;

const UNKNOWN_KEY: &str = "qqqqqqqqqqqqqqqqqqqq";
/// Reads `[[schema, value]]`, and prints for each what is wrong with the value. `close` first
/// forbids the keys that a description leaves out.
const VALIDATE: &str = r#"
import json, sys, jsonschema, openapi_spec_validator
def close(node):
    for part in node.values() if isinstance(node, dict) else node if isinstance(node, list) else []: close(part)
    if isinstance(node, dict) and node.get("type") == "object" and "properties" in node: node["additionalProperties"] = False
description, cases = json.load(sys.stdin)
if description: openapi_spec_validator.validate(description); close([description, cases and [case[0] for case in cases]])
for schema, value in cases:
    kind = jsonschema.validators.validator_for(schema)
    kind.check_schema(schema)
    print(json.dumps([error.message for error in kind({**(description or {}), **schema}).iter_errors(value)]))
"#;

fn schema(name: &str) -> Value {
    Project::in_folder("empty").lf(&format!("schema {name}")).exits(0).json()
}

fn violations(description: &Value, cases: &[(Value, Value)]) -> Vec<String> {
    let folder = Project::in_folder("empty");
    let python = Process::spawn(
        folder.program(repository("target/ci-tools/python/bin/python")).args(["-c", VALIDATE]),
    );
    let printed = python.feed(&json!([description, cases]).to_string()).wait().exits(0).stdout;
    assert_eq!(printed.lines().count(), cases.len());
    printed.lines().map(Into::into).collect()
}

/// Every closed mapping of a schema, with the keys that lead to it.
fn mappings(schema: &Value, path: Vec<String>) -> Vec<(Vec<String>, BTreeSet<String>)> {
    let properties = schema["properties"].as_object().cloned().unwrap_or_default();
    let own = (schema["additionalProperties"] == false)
        .then(|| (path.clone(), properties.keys().cloned().collect()));
    let named = Some(("name".into(), schema["additionalProperties"].clone()))
        .filter(|(_, child)| child.is_object());
    let below = properties
        .into_iter()
        .chain(named)
        .flat_map(|(key, child)| mappings(&child, [&path[..], &[key]].concat()));
    own.into_iter().chain(below).collect()
}

#[test]
fn each_mapping_has_just_the_keys_that_lf_reads() {
    for (name, file, command, mut expected) in [
        ("lf", "lf.yaml", "check", 13),
        ("lf-external", "externals/m/lf-external.yaml", "check", 8),
        ("connector", "m.yaml", "connector check m.yaml", 13),
    ] {
        for (path, keys) in mappings(&schema(name), Vec::new()) {
            // The error for an unknown key lists the known keys.
            let (project, mut document) = (Project::new(), json!({}));
            path.iter().fold(&mut document, |at, key| &mut at[key])[UNKNOWN_KEY] = 1.into();
            project.write(file, &document.to_string());
            let stderr = project.lf(command).exits(2).stderr;
            let known = stderr.lines().find_map(|line| {
                line.split_once(&format!("{UNKNOWN_KEY}: unknown key; expected one of "))
            });
            assert_eq!(
                keys,
                known.expect(&stderr).1.split(", ").map(Into::into).collect(),
                "{name} {path:?}"
            );
            expected -= 1;
        }
        assert_eq!(expected, 0, "{name}");
    }
}

#[test]
fn init_and_new_point_editors_at_schemas_that_are_there() {
    let folder = Project::in_folder("empty");
    folder.lf("init").exits(0);
    folder.lf("new notes --lang node").exits(0);
    for (dir, name) in
        [(".", "lf"), ("externals/text", "lf-external"), ("externals/notes", "lf-external")]
    {
        let text = folder.read(&format!("{dir}/{name}.yaml"));
        let path =
            text.lines().next().unwrap().strip_prefix("# yaml-language-server: $schema=").unwrap();
        assert_eq!(folder.read(&format!("{dir}/{path}")).parse::<Value>().unwrap(), schema(name));
    }
    assert_eq!(folder.lf("schema").exits(0).json()["lf.yaml"], schema("lf.yaml"));
}

#[test]
#[ignore = "needs openapi-spec-validator as .ci/run installs it"]
fn a_validator_passes_good_files_and_fails_bad_ones() {
    let file = |path| std::fs::read_to_string(repository(path)).unwrap();
    let cases = [
        ("lf", file("lf.yaml.example"), true),
        ("lf", "".into(), true),
        ("lf", "tls:\nx-own: 1\nresolveEvery: 5\ncallTimeout: 1.5\nmaxBodySize: 1GB".into(), true),
        ("lf", "loopDepth: 3\ncore: {movements: a}\noauth: {redirectUri: b}".into(), true),
        ("lf-external", "name: m\ncommand: a\nsettings: [{name: a, secret: false}]".into(), true),
        ("lf", "lisen: 1".into(), false),
        ("lf", "callTimeout: ${WAIT}".into(), true),
        ("lf-external", "name: m\ncommand: a\nreplicas: ${N:-2}\nstart: $START".into(), true),
        ("lf", "callTimeout: soon".into(), false),
        ("lf-external", file("examples/externals/text/lf-external.yaml"), true),
        ("lf-external", "name: m\ncommand: [a, 1]\nurl:\nkind:\nhealth: false".into(), true),
        ("lf-external", "name: m\ncommand: a\nurl: b".into(), false),
        ("lf-external", "name: m\ncommand: a\nrestart: often".into(), false),
        ("secrets", "crm: {module: acme_crm, token: 123}".into(), true),
        ("connector", file("tests/fixtures/desk/connector.yaml"), true),
        ("connector", file("modules/acme-crm/connector.yaml").replace("effects", "effect"), false),
        (
            "overlay",
            "{overlay: 1, connector: a, connection: b, schemas: {c: {d: {type: int}}}}".into(),
            true,
        ),
    ];
    let pairs =
        cases.each_ref().map(|(name, yaml, _)| (schema(name), serde_yaml::from_str(yaml).unwrap()));
    for ((_, yaml, is_good), violations) in cases.iter().zip(violations(&Value::Null, &pairs)) {
        assert_eq!(violations == "[]", *is_good, "{yaml}: {violations}");
    }
}

fn start_host(issuer: &Issuer) -> (Project, Host) {
    let manifest = json!({"credentials": [issuer.credential()]});
    let project = Project::new()
        .config("listens: {new: {module: acme_crm}}")
        .bundled()
        .declaring("shop", manifest);
    let project =
        project.module("acme_crm", "module: '@lf/acme-crm'\nauth: {kind: bearer, field: token}");
    let project = project.secrets(&format!(
        "crm: {{module: acme_crm, token: {SECRET}}}\napp: {{module: shop, client_id: app}}"
    ));
    let host = project.up();
    (project, host)
}

#[test]
fn each_described_path_takes_its_methods_and_no_other() {
    let (_project, host) = start_host(&Issuer::start("basic"));
    let description = host.request("GET", "/v1/openapi.json", "").expect(200).json();
    assert_eq!(description, schema("openapi"));
    let mut paths = Vec::from_iter(description["paths"].as_object().unwrap());
    paths.sort_by_key(|(path, _)| {
        ["/stop", "/shutdown"].iter().position(|last| path.ends_with(last))
    });
    for (path, operations) in paths {
        let name = if path.starts_with("/assets") { "main.js" } else { "acme_crm" };
        let target = path
            .replace("{name}", name)
            .replace("{provider}", name)
            .replace("{entry}", "crm")
            .replace(['{', '}'], "");
        for method in ["get", "put", "patch", "delete", "post"] {
            // With this query the route refuses, and so leaves the host as it is.
            let target = target.replace("/upgrade", "/upgrade?timeout=0s");
            let client = host.with_token(if path.starts_with("/api") {
                Some(SECRET)
            } else {
                host.token.as_deref()
            });
            let response = client.request(&method.to_uppercase(), &target, "{}");
            let is_served = response.status != 405 && !response.body.contains("no such route");
            // These two routes reveal nothing without a ticket or a module that declares them.
            if !path.ends_with("/limits") && (method, path.contains("webhook")) != ("get", true) {
                assert_eq!(
                    is_served,
                    operations[method].is_object(),
                    "{method} {path}: {response:?}"
                );
            }
            if let (true, Some(operation)) =
                (is_served && !path.ends_with("/shutdown"), operations.get(method))
            {
                let is_open =
                    host.with_token(None).request(&method.to_uppercase(), &target, "{}").status
                        != 401;
                assert!(
                    path.contains("webhook") || is_open == (operation["security"] == json!([])),
                    "{method} {path}"
                );
            }
        }
    }
}

#[test]
#[ignore = "needs openapi-spec-validator as .ci/run installs it"]
fn real_requests_and_answers_fit_the_description() {
    let (description, (_project, host)) = (schema("openapi"), start_host(&Issuer::start("basic")));
    let (mut cases, mut ids) = (Vec::new(), Vec::new());
    let mut ask = |id: &str, fill: &str, body: Value| {
        let paths = description["paths"].as_object().unwrap().iter();
        let mut operations = paths.flat_map(|(path, item)| {
            item.as_object().unwrap().iter().map(move |entry| (path, entry))
        });
        let (path, (method, operation)) =
            operations.find(|(_, (_, operation))| operation["operationId"] == id).expect(id);
        let (segment, query) = fill.split_once('?').unwrap_or((fill, ""));
        let target = ["{name}", "{id}", "{entry}"]
            .iter()
            .fold(path.clone(), |path, name| path.replace(name, segment));
        let client = host.with_token(if id.starts_with("door") {
            Some(SECRET)
        } else {
            host.token.as_deref()
        });
        let response =
            client.request(&method.to_uppercase(), &format!("{target}?{query}"), &body.to_string());
        let schema_of = |part: &Value| part["content"]["application/json"].get("schema").cloned();
        let answer = schema_of(&operation["responses"][response.status.to_string()]);
        cases.push((answer.unwrap_or_else(|| panic!("{id}: {response:?}")), response.json()));
        cases.extend(schema_of(&operation["requestBody"]).map(|schema| (schema, body)));
        ids.resize(cases.len(), id.to_owned());
        response.json()
    };
    let (crm, none) = ("acme_crm", || json!({}));
    ask(
        "write",
        crm,
        json!({"recordType": "Company", "fields": {"Name": "Vireo"}, "match": ["Name"]}),
    );
    ask("call", crm, json!({"method": "describe", "params": {"typeId": "Company"}}));
    ask("call", crm, json!({"method": "nothing"}));
    ask(
        "call",
        "text?run=r",
        json!({"method": "invokePlugin", "params": {"name": "text-file", "config": {"text": "é", "ascii": true}}}),
    );
    ask(
        "runAction",
        "acme_crm.get_company",
        json!({"input": {"id": "company-1"}, "timeout": "9s"}),
    );
    ask("runAction", "acme_crm.get_company", none());
    ask("kv", crm, json!({"op": "list", "limit": 1}));
    ask("doorKv", crm, json!({"op": "compareAndSet", "key": "k", "value": 1}));
    ask("doorEmit", crm, json!({"events": [{"payload": 1}]}));
    ask("doorWake", crm, json!({"keys": ["k"]}));
    ask("emitEvents", crm, json!({"events": [{"payload": 1}]}));
    ask("emitArrivals", crm, json!({"keys": ["k"]}));
    ask("sendDelivery", crm, json!({"body": "e30=", "headers": {"x-kind": "ping"}}));
    ask("doorPlugins", crm, json!({"method": "plugins.invalidate", "params": {"plugin": "a"}}));
    ask("uploadFile", "?name=a", none());
    let receipt = ask("claim", "new", json!({"max": 1}))["receipts"][0].take();
    ask("nack", "new", json!({"claims": [receipt["claim"]], "error": "no"}));
    ask("ack", "new", json!({"claims": []}));
    let waiting =
        ask("createAwait", "", json!({"module": crm, "recordId": "company-1", "edge": "Comments"}));
    ask("addConnection", "alice", json!({"module": "shop", "fields": {"access_token": "a-token"}}));
    ask("updateConnection", "alice", json!({"default": true}));
    ask(
        "beginSignIn",
        "",
        json!({"entry": "b", "connection": {"module": "shop"}, "redirectUri": "http://127.0.0.1:1/"}),
    );
    ask("endRun", "r", json!({"result": 1}));
    for (ids, fill) in [
        ("getReceipt replayReceipt discardReceipt", receipt["id"].as_str().unwrap()),
        ("getAwait cancelAwait", waiting["id"].as_str().unwrap()),
        ("getCatalog restartModule getModule unthrottle", crm),
        ("getCatalog stopModule startModule", "text"),
        ("getInstall probeInstall connect getCredentialForm", "shop"),
        ("listConnections deleteConnection", "alice"),
        ("replayDead resumeListen", "new"),
        ("discardAll", "new?state=dead"),
        ("getSpend", "r"),
        ("listReceipts getLogs reload issueTicket getStatus getHealth getReadiness shutDown", ""),
    ] {
        ids.split(' ').for_each(|id| drop(ask(id, fill, none())));
    }
    cases.push((
        json!({"$ref": "#/components/schemas/Await"}),
        json!({"id": "a", "status": "pending", "more": 1}),
    ));
    let mut violations = violations(&description, &cases);
    assert_mentions(violations.pop().unwrap(), &["'more' was unexpected"]);
    ids.iter().zip(violations).for_each(|(id, violations)| assert_eq!(violations, "[]", "{id}"));
}
