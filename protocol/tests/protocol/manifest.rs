use std::time::Duration;

use lf_protocol::{Kind, Manifest, ManifestError, Slot};
use serde_json::{Value, json};

use crate::{mutants, raw, value};

/// An adapter that declares everything.
pub fn full() -> Value {
    value(
        r#"{
        "protocolVersion": 2, "protocolMinor": 3, "kind": "adapter", "adapterType": "crm", "displayName": "CRM",
        "description": "d", "baseUrl": "https://crm.example", "authStrategy": {"kind": "shared_secret", "header": "X-Key"},
        "supportedTriggers": ["webhook"], "webhookEventTypeId": "Co", "vocabulary": {"icon": "i"},
        "runtimeCapabilities": {"traversal": {"incoming": true, "edgeProperties": false}, "resources": false},
        "methods": ["poll", "runPeriodic", "invokePlugin", "refreshCredential"],
        "handbookSection": {"title": "t", "content": "c"},
        "subscribableEvents": ["made"], "defaultSubscribedEvents": [],
        "listenConfig": [{"key": "at", "required": true, "format": "cron"}],
        "credentials": [
            {"name": "key", "kind": "static", "fields": [{"name": "token", "secret": true}]},
            {"name": "user", "kind": "oauth2", "fields": [], "oauth2": {
                "authorizeUrl": "https://crm.example/a", "tokenUrl": "https://crm.example/t", "scopes": ["all"],
                "clientAuth": "body", "pkce": true, "authorizeParams": {"prompt": "consent"}}}
        ],
        "settings": [{"name": "base", "label": "Base", "secret": false, "optional": true}],
        "inbound": {"providerKey": "crm", "scheme": "slack_v0", "signatureHeaders": ["x-sig"],
            "intercepts": ["slack_url_verification"], "secretIssuedBy": "provider", "deliveryId": {"header": "x-id"}},
        "poll": {"intervalSeconds": 0.5}, "periodic": [{"name": "renew", "intervalSeconds": 86400}],
        "plugins": {"package": "@crm/tools", "plugins": [{"name": "fetch-url", "spec": {
            "args": ["url"], "priced": false, "argTypes": {"url": "text"}, "requiredArgs": ["url"], "effects": {},
            "output": {"kind": "value"}, "fedArgs": ["url"], "fedByExtraction": true, "description": "d",
            "inputSchema": {"type": "object"}, "outputSchema": {"type": "object"}}}]},
        "limits": [{"scope": "credential", "calls": 100, "per": "1500ms"}, {"scope": "team", "concurrent": 4}],
        "hostLimits": true, "hostModels": true
    }"#,
    )
}

fn parse(manifest: &Value) -> Result<Manifest, ManifestError> {
    Manifest::parse(raw(&manifest.to_string()))
}

/// The smallest adapter, with `keys` laid over it.
fn with(keys: &str) -> Result<Manifest, ManifestError> {
    let mut manifest = json!({"protocolVersion": 2, "adapterType": "crm"});
    manifest
        .as_object_mut()
        .unwrap()
        .extend(value(&format!("{{{keys}}}")).as_object().unwrap().clone());
    parse(&manifest)
}

#[test]
fn every_declaration_is_read_and_written() {
    let manifest = parse(&full()).unwrap();
    assert_eq!(manifest.limits[0].per, Some(Duration::from_millis(1500)));
    assert_eq!(json!(manifest), full());
}

#[test]
fn every_scheme_is_known() {
    for scheme in [
        "hmac_sha256_hex",
        "airtable_mac",
        "attio",
        "affinity_hex_or_b64",
        "slack_v0",
        "telegram_secret_token",
        "remote",
    ] {
        with(&format!(r#""inbound": {{"providerKey": "p", "scheme": "{scheme}"}}"#)).unwrap();
    }
}

#[test]
fn what_is_left_out_takes_the_protocols_default() {
    let bare = with(r#""methods": null, "poll": null, "unknown": 1"#).unwrap();
    assert_eq!(bare, Manifest { adapter_type: Some("crm".into()), ..Manifest::default() });
    assert_eq!(bare.kind(), Kind::Adapter);
    assert!(bare.offers("manifest") && bare.offers("deleteRecord") && !bare.offers("poll"));

    let settings =
        with(r#""settings": [{"name": "a"}, {"name": "b", "secret": null}]"#).unwrap().settings;
    assert!(settings.iter().all(|setting| setting.secret && !setting.optional));

    let plugins = r#""adapterType": null, "methods": ["invokePlugin"], "plugins": {"package": "p", "plugins": []}"#;
    assert_eq!(with(plugins).unwrap().kind(), Kind::Plugin);

    let core = with(
        r#""adapterType": null, "kind": "core", "slot": "loopGuard", "methods": ["guard.open"]"#,
    )
    .unwrap();
    assert!(core.slot == Some(Slot::LoopGuard) && core.offers("guard.open"));
}

#[test]
fn the_version_is_refused_before_anything_else() {
    for (keys, given) in [
        (r#""protocolVersion": 1"#, "1"),
        (r#""protocolVersion": "2""#, r#""2" (a string, where a number belongs)"#),
        (r#""protocolMinor": 11"#, "2.11"),
    ] {
        let error = with(&format!(r#""methods": 7, {keys}"#)).unwrap_err().to_string();
        let expected = format!(
            "adapter protocol version {given} is not supported; versions read: 2.0 to 2.10"
        );
        assert!(error.contains(&expected), "{error}");
    }
    assert!(matches!(parse(&json!({})), Err(ManifestError::Version { .. })));
    assert_eq!(
        parse(&json!([2])).unwrap_err().to_string(),
        "manifest: result: expected an object, got an array"
    );
}

#[test]
fn each_broken_shape_or_rule_is_named() {
    #[rustfmt::skip]
    let cases = [
        (r#""methods": ["a", 1]"#, "methods[1]: invalid type: integer `1`, expected a string"),
        (r#""protocolMinor": "4""#, "protocolMinor: invalid type"),
        (r#""settings": ["base"]"#, "settings[0]: invalid type: string \"base\", expected an object"),
        (r#""adapterType": null"#, "adapterType: missing"),
        (r#""adapterType": "Acme""#, "adapterType: `Acme` is not a valid name"),
        (r#""adapterType": "ask""#, "adapterType: `ask` is reserved"),
        (r#""kind": "core""#, "slot: missing"),
        (r#""kind": "core", "slot": "alarm""#, "slot: unknown variant `alarm`"),
        (r#""slot": "store""#, "slot: only a module of `kind: core`"),
        (r#""kind": "plugin""#, "plugins: missing"),
        (r#""authStrategy": {"kind": "shared_secret", "header": "a b"}"#, "authStrategy.header: `a b` is no header"),
        (r#""poll": {"intervalSeconds": 1}"#, "methods: `poll` is declared, so list `poll`"),
        (r#""poll": {"intervalSeconds": 0}, "methods": ["poll"]"#, "poll.intervalSeconds: must be more than zero"),
        (r#""poll": {"intervalSeconds": -1}"#, "poll.intervalSeconds: `-1` is negative"),
        (r#""methods": ["runPeriodic"]"#, "methods: `runPeriodic` is listed, so declare `periodic`"),
        (r#""methods": ["invokePlugin"]"#, "methods: `invokePlugin` is listed, so declare `plugins`"),
        (r#""methods": ["checkInbound"]"#, "methods: `checkInbound` is listed, so declare `inbound.scheme: module`"),
        (r#""methods": ["refreshCredential"]"#, "methods: `refreshCredential` is listed, so declare `credentials`"),
        (r#""settings": [{"name": "a"}, {"name": "a"}]"#, "settings[1]: `a` is declared twice"),
        (r#""listenConfig": [{"key": ""}]"#, "listenConfig[0]: its name is empty"),
        (r#""credentials": [{"name": "Key", "kind": "static"}]"#, "credentials[0].name: must be ASCII lower case"),
        (r#""credentials": [{"name": "a", "kind": "oauth2"}]"#, "credentials[0].oauth2: missing"),
        (r#""inbound": {"providerKey": "p", "scheme": "md5"}"#, "inbound.scheme: unknown variant `md5`"),
        (r#""inbound": {"intercepts": ["echo"]}"#, "inbound.intercepts[0]: unknown variant `echo`"),
        (r#""limits": [{"scope": "module"}]"#, "limits[0]: give `calls` and `per`, or `concurrent`"),
        (r#""limits": [{"scope": "module", "calls": 5}]"#, "limits[0]: `calls` and `per` go together"),
        (r#""limits": [{"scope": "module", "calls": 5, "per": "0s"}]"#, "limits[0].per: must be more than zero"),
        (r#""limits": [{"scope": "module", "per": "soon"}]"#, "limits[0].per: `soon` is not a duration"),
        (r#""limits": [{"scope": "module", "concurrent": 0}]"#, "limits[0].concurrent: invalid value"),
    ];
    for (keys, fault) in cases {
        let error = with(keys).expect_err(keys).to_string();
        assert!(
            error.starts_with(&format!("manifest: {fault}")) && !error.contains("column"),
            "{error}"
        );
    }
}

#[test]
fn broken_rules_are_reported_together() {
    let mut manifest = full();
    manifest["credentials"][0]["fields"] = json!([{"name": "a"}, {"name": "a"}]);
    manifest["credentials"][1]["name"] = json!("key");
    manifest["credentials"][1]["oauth2"]["tokenUrl"] = json!("unix:/run/a.sock");
    manifest["inbound"]["scheme"] = json!("module");
    manifest["inbound"]["signatureHeaders"] = json!(["X-Sig"]);
    manifest["periodic"] =
        json!([{"name": "a", "intervalSeconds": 1}, {"name": "a", "intervalSeconds": 0}]);
    manifest["plugins"]["plugins"] =
        json!([{"name": "fetch-url"}, {"name": "fetch_url"}, {"name": "fetchUrl"}]);
    let Err(ManifestError::Invalid(problems)) = parse(&manifest) else {
        panic!("no rule was found broken")
    };
    assert_eq!(
        problems.iter().map(|problem| &problem.path).collect::<Vec<_>>(),
        [
            "methods",
            "credentials[1]",
            "periodic[1]",
            "credentials[0].fields[1]",
            "credentials[1].oauth2.tokenUrl",
            "periodic[1].intervalSeconds",
            "inbound.signatureHeaders",
            "inbound.intercepts",
            "inbound.signatureHeaders[0]",
            "plugins.plugins[1]",
            "plugins.plugins[2]",
        ]
    );
}

#[test]
fn an_error_stays_short_and_on_one_line() {
    let settings = json!(vec![json!({"name": "a\n".repeat(999)}); 99]);
    for keys in
        [format!(r#""settings": {settings}"#), format!(r#""kind": {}"#, settings[0]["name"])]
    {
        let error = with(&keys).unwrap_err().to_string();
        assert!(error.len() < 4000 && !error.contains('\n'), "{error}");
    }
}

#[test]
fn whatever_is_accepted_reads_back_the_same() {
    for manifest in mutants(&full()).iter().filter_map(|mutant| parse(mutant).ok()) {
        assert_eq!(parse(&json!(manifest)), Ok(manifest));
    }
}
