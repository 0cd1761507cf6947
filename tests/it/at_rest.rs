//! How credentials are encrypted in the store, and the key that encrypts them.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::connections_using::{ALICE, BOB, keyed, shop};
use crate::credential_update::update;
use crate::harness::issuer::{EXPIRED, FAR_FUTURE, Issuer, entries};
use crate::harness::{Host, Project, Spy, assert_mentions, assert_omits};

const INSTALL: &str = "@lf/credentials";
const ALICES_KEY: &str = "connection/shop/alice";

fn key(byte: &str) -> String {
    byte.repeat(32)
}

/// All that the store holds for credentials, by key.
fn records(store: &Spy) -> Value {
    let listed = store.direct().request("POST", "/", &envelope("kv.list", json!({}))).result();
    let entries = listed["entries"].as_array().unwrap().iter();
    entries.map(|entry| (entry["key"].as_str().unwrap(), entry["value"].clone())).collect()
}

fn plant(store: &Spy, place: &str, record: &Value) {
    let set = envelope("kv.set", json!({"key": place, "value": record}));
    store.direct().request("POST", "/", &set).result();
}

fn envelope(method: &str, mut params: Value) -> String {
    params["install"] = json!(INSTALL);
    json!({"protocolVersion": "2", "cacheScopeId": "-", "method": method, "params": params})
        .to_string()
}

pub fn rotate(host: &Host, module: &str) {
    update(host, module, &[], json!({"key": "a-rotated-key"})).response().result();
}

/// Asserts that a call is turned away unsent, and gives the reason.
#[track_caller]
fn unavailable(host: &Host, module: &str) -> Value {
    let mut error = host.perform(module, &[]).response().error("module_unavailable");
    assert_eq!(error["dispatched"], false);
    error["message"].take()
}

#[test]
fn the_store_sees_no_value_and_never_the_same_text_twice() {
    let store = Spy::store();
    let project = store.project(&[]).declaring("shop", keyed()).secrets(ALICE);
    let host = project.up();

    rotate(&host, "shop");
    let first = records(&store)[ALICES_KEY].take();
    update(&host, "shop", &[], json!({"key": "alices-key"})).response().result();
    rotate(&host, "shop");

    assert!(first["sealed"].is_string(), "{first}");
    assert_ne!(records(&store)[ALICES_KEY], first);
    let told = json!(project.rogues.details("spy", "relay")).to_string();
    assert_omits(
        told.replace(r#""region":"north""#, ""),
        &["a-rotated-key", "alices-key", "north"],
    );
}

#[test]
fn a_refreshed_token_overrides_the_written_entry_until_that_is_changed() {
    let issuer = Issuer::start("basic");
    let project = issuer.serving(Project::new(), EXPIRED);
    let host = project.up();
    host.inspect("shop");

    // Nothing here changes any of Alice's values.
    let written = entries("access-0", "refresh-0", EXPIRED);
    let written = written.replace("credential: account", "default: true, credential: 'account'");
    project.rewrite_secrets(&format!("# a comment\n{written}{}", BOB.replace("api", "account")));
    project.lf("reload").exits(0);
    assert_eq!(host.credential_of("shop")["access_token"], "access-1");
    let host = host.crash(&project);
    assert_eq!(host.credential_of("shop")["access_token"], "access-1");

    project.rewrite_secrets(&entries("pasted-access", "pasted-refresh", FAR_FUTURE));
    project.lf("reload").exits(0);
    assert_eq!(host.credential_of("shop")["refresh_token"], "pasted-refresh");
    let host = host.crash(&project);
    assert_eq!(host.credential_of("shop")["access_token"], "pasted-access");

    project.rewrite_secrets("");
    project.lf("reload").exits(0);
    host.perform("shop?using=alice", &[]).response().error("credential_missing");
    assert_eq!(issuer.offered(), ["refresh-0"]);
}

#[test]
fn the_users_key_is_made_on_first_need_and_is_private() {
    let project = shop(&[ALICE]);
    let file = project.home().join(".local/state/lf-host/key");
    let host = project.up();
    host.inspect("shop");
    assert!(!file.exists());

    rotate(&host, "shop");

    let made = fs::read_to_string(&file).unwrap();
    assert_eq!(hex::decode(made.trim()).unwrap().len(), 32);
    for path in [&file, file.parent().unwrap()] {
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0);
    }
    assert_eq!(file.parent().unwrap().read_dir().unwrap().count(), 1);
}

#[test]
fn each_source_of_the_key_wins_over_those_after_it() {
    let (right, wrong) = (key("a1"), key("b2"));
    let project = shop(&[ALICE]);
    let state = project.path("state");
    let project = project.env("XDG_STATE_HOME", state.to_str().unwrap());
    let assert_opens =
        |project: &Project| assert_eq!(project.up().credential_of("shop")["key"], "a-rotated-key");
    project.write("state/lf-host/key", &right);
    rotate(&project.up(), "shop");

    project.write("state/lf-host/key", &wrong);
    project.write("named.key", &format!("\u{feff}{}\r\n", right.to_uppercase()));
    let project = project.config("keyFile: named.key");
    assert_opens(&project);

    project.write("named.key", &wrong);
    project.write("other.key", &right);
    let project = project.env("LF_SECRETS_KEY_FILE", "other.key");
    assert_opens(&project);

    project.write("other.key", &wrong);
    let project = project.env("LF_SECRETS_KEY", &right);
    assert_opens(&project);
    assert!(!project.home().join(".local").exists());
}

#[test]
fn a_missing_or_wrong_key_changes_nothing_and_spends_no_refresh_token() {
    let (issuer, store) = (Issuer::start("basic"), Spy::store());
    let project = issuer.serving(store.project(&[]), EXPIRED);
    let bob = entries("access-9", "refresh-9", EXPIRED).replace("alice", "bob");
    let project =
        project.secrets(&(entries("access-0", "refresh-0", EXPIRED) + bob.lines().last().unwrap()));
    project.up().inspect("shop?using=alice");
    let file = project.home().join(".local/state/lf-host/key");
    let (right, kept) = (fs::read_to_string(&file).unwrap(), records(&store));
    fs::remove_file(&file).unwrap();
    let host = project.up();

    for (text, flaw) in
        [(None, "missing"), (Some(key("b2")), "wrong"), (Some("open-sesame".into()), "64 hex")]
    {
        text.iter().for_each(|text| fs::write(&file, text).unwrap());
        // Alice's connection is in the store. Bob's is not yet, and could not be written there.
        for module in ["shop?using=alice", "shop?using=bob"] {
            let reason = unavailable(&host, module);
            assert_mentions(&reason, &["key", flaw, ".local/state/lf-host/key"]);
            assert_omits(&reason, &[&key("b2"), "open-sesame"]);
        }
        assert_eq!(fs::read_to_string(&file).ok(), text);
        assert_eq!(records(&store)[ALICES_KEY], kept[ALICES_KEY]);
        assert_eq!(records(&store)["key"], kept["key"]);
    }

    fs::write(&file, right).unwrap();
    assert_eq!(host.credential_of("shop?using=alice")["access_token"], "access-1");
    assert_eq!(issuer.offered(), ["refresh-0"]);
}

#[test]
fn a_named_key_file_is_never_made() {
    let issuer = Issuer::start("basic");
    let project = issuer.serving(Project::new().config("keyFile: absent.key"), EXPIRED);

    assert_mentions(unavailable(&project.up(), "shop"), &["absent.key"]);

    assert!(!project.path("absent.key").exists() && issuer.offered().is_empty());
}

#[test]
fn a_record_that_is_newer_or_moved_is_refused_by_name_and_left_alone() {
    let store = Spy::store();
    let project = store.project(&[]).declaring("shop", keyed()).secrets(&[ALICE, BOB].concat());
    let host = project.up();
    rotate(&host, "shop?using=alice");
    rotate(&host, "shop?using=bob");
    let bobs = records(&store)["connection/shop/bob"].take();

    for (record, flaw) in
        [(json!({"version": 2, "sealed": {"in": "another way"}}), "version 2"), (bobs, "damaged")]
    {
        plant(&store, ALICES_KEY, &record);

        assert_mentions(unavailable(&host, "shop?using=alice"), &["alice", flaw]);

        assert_eq!(records(&store)[ALICES_KEY], record);
        assert_eq!(host.credential_of("shop?using=bob")["key"], "a-rotated-key");
    }
}

#[test]
fn with_the_wrong_key_no_module_is_given_a_token_that_it_could_rotate() {
    let (issuer, store) = (Issuer::start("basic"), Spy::store());
    let first = issuer.serving(store.project(&[]), EXPIRED).env("LF_SECRETS_KEY", &key("a1"));
    first.up().inspect("shop");
    let bob = entries("access-9", "refresh-9", FAR_FUTURE).replace("alice", "bob");
    let second = issuer.serving(store.project(&[]), FAR_FUTURE).secrets(&bob);
    let second = second.env("LF_SECRETS_KEY", &key("b2"));

    assert_mentions(unavailable(&second.up(), "shop?using=bob"), &["key", "wrong"]);
}

#[test]
fn the_lease_of_a_host_that_died_in_a_refresh_lapses() {
    let (issuer, store) = (Issuer::start("basic"), Spy::store());
    let project = issuer.serving(store.project(&[]), EXPIRED);
    let host = project.up();
    plant(&store, &format!("lease/{ALICES_KEY}"), &json!("a dead host"));

    host.assert_call_waits("shop");
    assert!(issuer.offered().is_empty());
    assert_eq!(host.credential_of("shop")["access_token"], "access-1");
}
