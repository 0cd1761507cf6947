//! Secrets in other spellings, in what the libraries print, and in files that `lf` writes to.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use base64::prelude::{BASE64_STANDARD, Engine};
use lf_protocol::methods::{
    CheckInbound, FileRef, FileUrl, InvokeAction, Poll, Refreshed, Subscription,
};
use lf_protocol::slots::{DrivePage, OpenGuard, OpenLimiter, OpenStore};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::connections_using::shop;
use crate::harness::{Client, Endpoint, Process, Project, assert_mentions, assert_omits};

/// The error that a caller gets, and the log, when a module that holds `key` says `text` in both.
fn shown(key: &str, text: &str) -> [String; 2] {
    let project = shop(&[&format!("alice: {{module: shop, credential: api, key: '{key}'}}")]);
    let host = project.up();
    let body = json!({"ok": false, "error": {"code": "no", "message": text}}).to_string();
    let params = json!({"steps": [format!("warn={text} end-of-line")], "reply": {"body": body}});
    let error = host.call("shop", "echo", params).error("no");
    host.process.logged("end-of-line");
    [error["message"].as_str().unwrap().to_owned(), host.process.stderr()]
}

#[test]
fn a_secret_is_masked_when_it_is_percent_encoded_or_in_base64() {
    let key = "p@ss word/7+x";
    let basic = ["a", "ab", "abc"].map(|user| BASE64_STANDARD.encode(format!("{user}:{key}")));
    let encoded = ["p%40ss%20word%2F7%2Bx", "p%40ss+word%2f7%2bx", "p%40ss%20word/7+x"];
    let spellings =
        Vec::from_iter(basic.iter().map(|text| text.trim_end_matches('=')).chain(encoded));

    for text in shown(key, &format!("Basic {} q=a%20b SGVsbG8h", spellings.join(" key="))) {
        assert_omits(&text, &spellings);
        assert_mentions(&text, &["Basic [secret] key=[secret]", "q=a%20b SGVsbG8h"]);
    }
}

#[test]
fn a_short_secret_is_masked_where_it_is_a_word() {
    for text in shown("4821", "pin=4821, order 148219") {
        assert_mentions(&text, &["pin=[secret], order 148219"]);
    }
}

#[test]
fn debug_shows_no_secret() {
    fn debug<T: DeserializeOwned + std::fmt::Debug>(value: Value) -> String {
        format!("{:?}", serde_json::from_value::<T>(value).unwrap())
    }
    let (secret, fields) = ("s3cret", json!({"key": "s3cret"}));
    let request =
        json!({"method": "POST", "path": "/", "headers": fields, "body": secret, "query": secret});
    let printed = [
        debug::<Subscription>(json!({"externalId": "sub-1", "secret": secret})),
        debug::<CheckInbound>(json!({"request": request, "secret": secret})),
        debug::<Poll>(json!({"connection": fields})),
        debug::<InvokeAction>(json!({"action": "a", "input": fields, "connection": fields})),
        debug::<Refreshed>(json!({"fields": fields})),
        debug::<FileRef>(json!({"__brand": "FileRef", "url": secret})),
        debug::<FileUrl>(json!({"url": secret})),
        debug::<OpenStore>(json!({"settings": fields})),
        debug::<OpenLimiter>(json!({"settings": fields})),
        debug::<OpenGuard>(json!({"settings": fields})),
        debug::<DrivePage>(json!({"session": secret, "op": "fill", "args": fields})),
        debug::<lf::ActionRequest>(json!({"input": fields})),
        format!("{:?}", "https://app.example/s3cret?k=s3cret".parse::<lf_protocol::Address>()),
    ];

    assert_omits(printed.concat(), &[secret]);
    assert_mentions(&printed[0], &["sub-1", "secret: [secret]"]);
}

/// `source` is a module whose `poll` answers what it would print of its params and its context.
fn assert_prints_no_secret(file: &str, source: &str) {
    let project = Project::new();
    project.write(file, source);
    let module = Process::spawn(project.command(&format!("serve-module {file}")).env("PORT", "0"));
    let endpoint = Endpoint::Tcp(module.line_after("listening ").parse().unwrap());
    let fields = json!({"key": "s3cret"});
    let request = json!({
        "method": "poll", "params": {"config": {"till": "fourth"}, "connection": fields},
        "settings": fields, "credential": {"name": "api", "fields": fields},
    });

    let result =
        Client { endpoint, token: None }.request("POST", "/", &request.to_string()).result();

    assert_eq!(result["checkpoint"]["read"], json!([fields, fields, fields]));
    assert_omits(&result["checkpoint"]["printed"], &["s3cret"]);
    assert_mentions(&result["checkpoint"]["printed"], &["fourth", "[secret]"]);
}

#[test]
#[ignore = "needs Node"]
fn the_node_kit_prints_no_secret() {
    let source = r#"
import { inspect } from "node:util";
function poll(params, ctx) {
  const read = [params.connection, ctx.settings, ctx.credential.fields];
  return { events: [], checkpoint: { read, printed: inspect([params, ctx, read], { depth: 9 }) } };
}
export default { adapterType: "shop", poll: { intervalSeconds: 60 }, methods: { poll } };
"#;
    assert_prints_no_secret("module.mjs", source);
}

#[test]
#[ignore = "needs Python"]
fn the_python_kit_prints_no_secret() {
    let source = r#"
from lf_kit import Module
module = Module("shop", poll={"intervalSeconds": 60})
@module.method("poll")
def poll(params, ctx):
    read = [params["connection"], ctx.settings, ctx.credential.fields]
    return {"events": [], "checkpoint": {"read": read, "printed": f"{params} {vars(ctx)} {read}"}}
"#;
    assert_prints_no_secret("module.py", source);
}

#[test]
fn an_export_or_a_recording_makes_an_existing_file_private() {
    let project = Project::new().bundled();
    for (file, command) in [("export", "store export > export"), ("calls", "up -d --record calls")]
    {
        project.write(file, "");
        fs::set_permissions(project.path(file), Permissions::from_mode(0o644)).unwrap();

        Process::spawn(&mut project.shell(&format!("$LF {command}"))).wait().exits(0);

        assert_eq!(project.path(file).metadata().unwrap().permissions().mode() & 0o777, 0o600);
    }
}
