//! Where and when a module's `credentialUpdate` is stored.

use serde_json::{Value, json};

use crate::connections_using::{ALICE, BOB, keyed, shop};
use crate::harness::{Host, Pending, Project, Spy, assert_mentions, assert_omits, eventually};

/// Starts a call that performs `steps` and then succeeds with an update of the credential `api`.
pub fn update(host: &Host, module: &str, steps: &[&str], fields: Value) -> Pending {
    let update = json!({"name": "api", "fields": fields});
    let answer = json!({"ok": true, "result": 1, "credentialUpdate": update});
    reply(host, module, steps, &answer)
}

fn reply(host: &Host, module: &str, steps: &[&str], answer: &Value) -> Pending {
    let params = json!({"steps": steps, "reply": {"body": answer.to_string()}});
    host.start_call(module, "echo", params)
}

/// Makes `call` until it times out after dispatch: on a busy machine it may do so before.
fn time_out(call: impl Fn() -> Pending) {
    eventually("a call is sent", || call().response().error("timeout")["dispatched"] == true);
}

#[test]
fn it_merges_into_the_credential_that_the_call_carried_and_outlives_a_crash() {
    let project = shop(&[ALICE, BOB]);
    let mut host = project.up();
    let error = json!({"code": "teapot", "message": "no"});

    for (key, mut answer) in [
        ("after-success", json!({"ok": true, "result": 1})),
        ("after-failure", json!({"ok": false, "error": error})),
    ] {
        let passed_on = answer.clone();
        answer["credentialUpdate"] = json!({"name": "api", "fields": {"key": key}});
        assert_eq!(reply(&host, "shop?using=alice", &[], &answer).response().json(), passed_on);
        host = host.crash(&project);

        assert_eq!(host.credential_of("shop?using=alice"), json!({"key": key, "zone": "north"}));
        assert_eq!(host.credential_of("shop?using=bob")["key"], "key-of-bob");
    }
    assert_eq!(project.read(".lf/secrets.yaml"), [ALICE, BOB].concat());
}

#[test]
fn what_it_left_in_the_store_can_be_deleted_after_the_entry_has_gone() {
    let project = shop(&[ALICE, BOB]);
    let host = project.up();
    update(&host, "shop?using=alice", &[], json!({"key": "rotated"})).response().result();
    project.rewrite_secrets(BOB);
    project.lf("reload").exits(0);

    host.request("DELETE", "/v1/credentials/alice", "").expect(200);
    host.request("DELETE", "/v1/credentials/alice", "").expect(404);
}

#[test]
fn calls_in_flight_together_each_keep_the_fields_that_they_changed() {
    let project = shop(&[ALICE, BOB]);
    let host = project.up();
    let calls = [("alice", "key"), ("alice", "zone"), ("bob", "key")].map(|(entry, field)| {
        let fields = json!({field: format!("{entry}-new-{field}")});
        update(&host, &format!("shop?using={entry}"), &["await=go"], fields)
    });
    eventually("all are in flight", || project.rogues.details("shop", "wait").len() == 3);

    project.rogues.open("go");
    for call in calls {
        call.response().result();
    }

    let alices = json!({"key": "alice-new-key", "zone": "alice-new-zone"});
    assert_eq!(host.credential_of("shop?using=alice"), alices);
    assert_eq!(
        host.credential_of("shop?using=bob"),
        json!({"key": "bob-new-key", "zone": "south"})
    );
}

#[test]
fn one_that_strays_from_the_declaration_fails_the_call_and_changes_nothing() {
    let project = shop(&[ALICE]);
    let host = project.up();

    for (name, fields, named) in [
        ("api", json!({"key": "a-new-key", "admin": "a-new-key"}), "admin"),
        ("api", json!({"access_token": "a-new-key"}), "access_token"),
        ("login", json!({"password": "a-new-key"}), "another credential"),
        ("api", json!({"key": ["a-new-key"]}), "credentialUpdate"),
    ] {
        let update = json!({"name": name, "fields": fields});
        let answer = json!({"ok": true, "result": 1, "credentialUpdate": update});
        let error = reply(&host, "shop", &[], &answer).response().error("invalid_result");

        assert_eq!(error["dispatched"], true);
        assert_mentions(&error, &[named]);
        assert_omits(&error, &["a-new-key"]);
        assert_eq!(host.credential_of("shop"), json!({"key": "alices-key", "zone": "north"}));
    }
}

#[test]
fn it_is_kept_when_the_result_beside_it_is_invalid() {
    let project = shop(&[ALICE]);
    let host = project.up();
    let update = json!({"name": "api", "fields": {"key": "a-new-key"}});
    let body = json!({"ok": true, "result": 7, "credentialUpdate": update}).to_string();

    host.call("shop", "listEntryPoints", json!({"reply": {"body": body}})).error("invalid_result");

    assert_eq!(host.credential_of("shop")["key"], "a-new-key");
}

#[test]
fn it_is_kept_when_the_caller_has_hung_up_or_timed_out() {
    let project = shop(&[ALICE, BOB]);
    let host = project.up();
    let fields = || json!({"key": "a-new-key"});
    let alices = update(&host, "shop?using=alice", &["await=go"], fields());
    project.rogues.wait_until_reached("go");
    drop(alices);
    time_out(|| update(&host, "shop?using=bob&timeout=200ms", &["await=go"], fields()));

    project.rogues.open("go");

    for module in ["shop?using=alice", "shop?using=bob"] {
        eventually("the update has landed", || host.credential_of(module)["key"] == "a-new-key");
    }
}

#[test]
fn it_does_not_undo_an_entry_that_was_changed_during_the_call() {
    let project = shop(&[ALICE]);
    let host = project.up();
    let call = update(&host, "shop", &["await=go"], json!({"key": "of-the-old-account"}));
    project.rogues.wait_until_reached("go");

    project.rewrite_secrets(&ALICE.replace("alices-key", "of-another-account"));
    project.lf("reload").exits(0);
    project.rogues.open("go");

    call.response().result();
    assert_eq!(host.credential_of("shop")["key"], "of-another-account");
}

#[test]
fn a_caller_learns_of_no_success_until_the_store_has_the_update() {
    let spy = Spy::store();
    let project = spy.project(&["on-call=if=slow:await=back"]);
    let project = project.declaring("shop", keyed()).secrets(ALICE);
    let host = project.up();
    host.inspect("shop");

    time_out(|| update(&host, "shop?timeout=200ms", &["open=slow"], json!({"key": "a-new-key"})));

    project.rogues.open("back");
    eventually("the update has landed", || host.credential_of("shop")["key"] == "a-new-key");
}

#[test]
fn it_is_offered_again_to_a_store_that_crashed_on_it() {
    let spy = Spy::store();
    let project = spy.project(&["on-call=if=fatal:exit=1"]);
    let project = project.declaring("shop", keyed()).secrets(ALICE);
    let host = project.up();
    host.inspect("shop");

    let call = update(&host, "shop", &["open=fatal"], json!({"key": "a-new-key"}));
    eventually("the store has crashed", || project.rogues.started("spy").len() > 1);
    project.rogues.close("fatal");

    call.response().result();
    assert_eq!(host.credential_of("shop")["key"], "a-new-key");
}

#[test]
fn one_from_a_call_that_carried_no_credential_goes_nowhere() {
    let project = Project::new().rogue("plain", &[]).declaring("shop", keyed()).secrets(ALICE);
    let host = project.up();

    let answer = update(&host, "plain", &[], json!({"key": "a-new-key"})).response().json();

    assert_eq!(answer, json!({"ok": true, "result": 1}));
    assert_eq!(host.credential_of("shop")["key"], "alices-key");
}

#[test]
fn a_rotated_token_outlasts_a_store_that_fails_for_long() {
    let project = shop(&[ALICE, BOB]);
    let host = project.up();
    update(&host, "shop?using=alice", &[], json!({"key": "first-key"})).response().result();
    let database = rusqlite::Connection::open(project.path(".lf/state.db")).unwrap();
    let refuse = "CREATE TRIGGER refuse BEFORE UPDATE ON kv BEGIN SELECT RAISE(FAIL, 'no'); END";
    database.execute_batch(refuse).unwrap();

    let rotation = update(&host, "shop?using=alice", &[], json!({"key": "second-key"}));
    assert_eq!(rotation.response().error("module_unavailable")["dispatched"], true);
    let is_refused = || host.perform("shop?using=alice", &[]).response().json()["ok"] == false;
    eventually("the spent token is no longer sent", is_refused);
    host.inspect("shop?using=bob");

    database.execute_batch("DROP TRIGGER refuse").unwrap();
    eventually("the change is stored", || !is_refused());
    assert_eq!(host.crash(&project).credential_of("shop?using=alice")["key"], "second-key");
}

#[test]
fn a_token_that_is_rotated_during_the_conformance_checks_is_kept_and_used() {
    let project = shop(&[ALICE]);
    let update = json!({"name": "api", "fields": {"key": "a-rotated-key"}});
    let answer = json!({"ok": true, "result": [], "credentialUpdate": update});
    project.rogues.script("shop", "listEntryPoints", answer);

    project.lf("conformance shop");
    let earlier = project.rogues.details("shop", "credential").len();
    project.lf("conformance shop");

    let later = json!(project.rogues.details("shop", "credential")[earlier..]);
    assert_mentions(&later, &["a-rotated-key"]);
    assert_omits(&later, &["alices-key"]);
    assert_eq!(project.up().credential_of("shop")["key"], "a-rotated-key");
}
