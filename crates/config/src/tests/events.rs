use std::time::Duration;

use super::*;
use crate::auth::Webhook;
use crate::fire::decode_key;

fn project(lf_yaml: &str) -> Folder {
    Folder::new(lf_yaml).module("crm", "name: crm\ncommand: a")
}

#[test]
fn every_key_of_a_listen_is_read() {
    let folder = project(
        "listens:\n  a: {module: crm, using: alice, events: [x, y, x], every: 5m, concurrency: 2,\n\
         \x20   fire: {url: 'unix:app.sock', secretEnv: KEY}}\n\
         \x20 b: {module: crm, events: x, fire: {module: crm, plugin: p}}\n  c: {module: crm}",
    );
    let listens = folder.load().listens;
    let (a, b, c) = (&listens["a"], &listens["b"], &listens["c"]);
    assert_eq!((a.using.as_deref(), a.every), (Some("alice"), Some(Duration::from_secs(300))));
    assert_eq!(a.events.as_ref().unwrap(), &["x", "y"]);
    let address = lf_protocol::Address::unix(folder.root.join("app.sock"));
    assert_eq!(
        a.fire,
        Some(Fire::Url { address, secret_env: Some("KEY".into()), secret: None, ca: None })
    );
    assert_eq!(b.events.as_ref().unwrap(), &["x"]);
    assert_eq!(b.fire, Some(Fire::Plugin { module: "crm".into(), plugin: "p".into() }));
    assert_eq!((a.concurrency, b.concurrency, &c.events, &c.fire), (2, 8, &None, &None));
    assert_eq!(project("\n\nlistens: {c: {module: crm}}").load().listens["c"], *c);
}

#[test]
fn a_config_keeps_its_order_types_and_digits() {
    let config = "{z: 1, a: '1', gone: ~, id: 9007199254740993, zip: 01234, on: true, no: no, \
                  deep: {n: [1.5, -2, null, .inf]}, huge: 123456789012345678901234567890123456789012}";
    let listens =
        project(&format!("listens: {{a: {{module: crm, config: {config}}}}}")).load().listens;
    assert_eq!(
        serde_json::to_string(&listens["a"].config).unwrap(),
        r#"{"z":1,"a":"1","id":9007199254740993,"zip":"01234","on":true,"no":"no","deep":{"n":[1.5,-2,null,".inf"]},"huge":"123456789012345678901234567890123456789012"}"#
    );
}

#[test]
fn every_problem_with_listens_is_reported() {
    project(
        "listens:\n  a/b: {module: crm}\n  b: {module: crn}\n  c: {module: crm, evnts: x}\n\
         \x20 d: {module: crm, events: []}\n  e: {module: crm, fire: 'https://app.example'}\n\
         \x20 f: {module: crm, fire: {module: txt, plugin: p}}\n  g: {module: crm, fire: {}}\n\
         \x20 h: {module: crm, fire: {url: 'http://a', plugin: p}}\n  i: {module: crm, config: [1]}\n\
         \x20 j: {module: crm, fire: {url: 'http://a', secretEnv: whsec_abcd}}\n  k: {every: 1}\n",
    )
    .refuses(&[
        "lf.yaml:2: listens.a/b: a listen's name goes in URLs",
        "lf.yaml:3: listens.b.module: no module is named `crn`; did you mean `crm`?",
        "lf.yaml:4: listens.c.evnts: unknown key; did you mean `events`?",
        "lf.yaml:5: listens.d.events: selects nothing",
        "lf.yaml:6: listens.e.fire: write `{url: …}`",
        "lf.yaml:7: listens.f.fire.module: no module is named `txt`",
        "lf.yaml:8: listens.g.fire: names nothing to fire",
        "lf.yaml:9: listens.h.fire.plugin: conflicts with `url`",
        "lf.yaml:10: listens.i.config: expected a mapping",
        "lf.yaml:11: listens.j.fire.secretEnv: this is the key itself",
        "lf.yaml:12: listens.k: `module` is missing",
    ]);
}

#[test]
fn a_listen_on_a_module_that_cannot_be_read_is_no_second_problem() {
    Folder::new("listens: {a: {module: crm}}")
        .module("crm", "name: crm")
        .refuses(&["nothing says"]);
}

#[test]
fn a_signing_key_is_base64_with_or_without_its_prefix() {
    for text in ["whsec_YWI=", "YWI=", "YWI", "YWI=\n"] {
        assert_eq!(decode_key(text).unwrap(), b"ab");
    }
    assert_eq!(decode_key("whsec_").unwrap_err().to_string(), "is empty");
    assert_eq!(decode_key("not base64!").unwrap_err().to_string(), "is not base64");
}

#[test]
fn deliveries_and_the_public_address_are_read() {
    let project = Folder::new(
        "deliveries: {retainDays: 0.5, maxWaiting: 10, retryAfter: [1, 2m]}\n\
         publicListen: 4101\npublicUrl: https://app.example/lf/",
    )
    .load();
    let [retain, first, second] = [43_200, 1, 120].map(Duration::from_secs);
    let retry_after = vec![first, second];
    assert_eq!(project.deliveries, Deliveries { retain, max_waiting: 10, retry_after });
    assert_eq!(project.public_listen.unwrap().to_string(), "localhost:4101");
    assert_eq!(project.public_url.unwrap(), "https://app.example/lf");
    for url in ["app.example", "unix:a", "https://app.example/?a=1", "https://app.example#a"] {
        Folder::new(&format!("publicUrl: '{url}'")).refuses(&["lf.yaml:1: publicUrl: "]);
    }
    Folder::new("publicListen: 4100").refuses(&["publicListen: is `listen` too"]);
    Folder::new("deliveries: {retainDays: -1}").refuses(&["expected a number of days"]);
}

#[test]
fn a_webhook_names_its_key_and_headers() {
    let with = |keys: &str| Folder::with_module(&format!("command: a\nwebhook: {{{keys}}}"));
    let spec = with("signature: hmac-sha256, secretField: key, deliveryIdHeader: X-Id")
        .secrets("mine: {module: m, key: k}")
        .spec();
    let Webhook { secret_field, headers, delivery_id_header } = spec.webhook.unwrap();
    assert_eq!(secret_field, "key");
    assert_eq!(headers, ["x-listen-fire-signature", "x-hub-signature-256"]);
    assert_eq!(delivery_id_header.unwrap(), "x-id");
    assert_eq!(spec.install_entry.unwrap(), "mine");
    with("signature: md5, header: 'a b'").refuses(&[
        "webhook.signature: unknown value `md5`",
        "webhook: `secretField` is missing",
        "webhook.header: `a b` is not a header's name",
    ]);
}
