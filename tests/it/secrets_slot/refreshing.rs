//! A token that a provider has rotated is neither lost nor spent twice, whatever the slot answers.

use serde_json::{Value, json};

use super::{CORE, by_hand, changes, edit, fields, in_store, shop, with_vault};
use crate::credential_update::update;
use crate::harness::issuer::{CLIENT_ID, CLIENT_SECRET, EXPIRED, Issuer};
use crate::harness::{Host, Project, assert_mentions, assert_omits, eventually, in_parallel};

/// A project whose OAuth app and expired connection were put in the vault by hand.
fn signed_in() -> (Issuer, Project) {
    let issuer = Issuer::start("basic");
    let project = Project::new().declaring("shop", json!({"credentials": [issuer.credential()]}));
    let project = with_vault(project).config(CORE);
    let app = json!({"client_id": CLIENT_ID, "client_secret": CLIENT_SECRET});
    let tokens =
        json!({"access_token": "access-0", "refresh_token": "refresh-0", "expires_at": EXPIRED});
    let app = json!({"external": "shop", "binding": "install", "fields": app});
    edit(&project, |file| {
        file["entries"] = json!({"app": app, "alice": by_hand("account", tokens)})
    });
    (issuer, project)
}

/// Has the module refuse `token`, and returns the token that the call is then sent with.
fn renewed(host: &Host, token: &str) -> Value {
    let mut seen =
        host.call("shop", "inspect", json!({"refuse": {token: "unauthorized"}})).result();
    seen["envelope"]["credential"]["fields"]["access_token"].take()
}

#[test]
fn calls_share_one_refresh_which_waits_for_the_lock_and_is_written_back() {
    let (issuer, project) = signed_in();
    edit(&project, |file| file["locked"] = json!(true));
    let host = project.up();

    let first = host.start_call("shop", "inspect", json!({}));
    eventually("the lock is asked for again", || changes(&project, "alice").len() > 1);
    assert!(issuer.offered().is_empty());
    edit(&project, |file| file["locked"] = json!(false));
    let tokens = in_parallel(10, |_| host.credential_of("shop")["access_token"].take());

    first.response().result();
    assert_eq!((tokens, issuer.offered()), (vec![json!("access-1"); 10], vec!["refresh-0".into()]));
    assert_eq!(fields(&project, "alice")["refresh_token"], "refresh-1");
    assert_eq!(fields(&project, "alice").as_object().unwrap().len(), 3);
    assert_mentions(changes(&project, "alice").join(" "), &["lock writeBack unlock"]);
    assert_eq!(in_store(&project), [""; 0]);
}

#[test]
fn a_conflict_keeps_both_changes() {
    let (issuer, project) = signed_in();
    edit(&project, |file| file["rival"] = json!({"owner": "ops", "access_token": "stopgap"}));

    assert_eq!(project.up().credential_of("shop")["access_token"], "access-1");

    let kept = fields(&project, "alice");
    assert_eq!([&kept["owner"], &kept["refresh_token"]], ["ops", "refresh-1"]);
    assert_eq!(issuer.offered(), ["refresh-0"]);
}

#[test]
fn an_update_is_merged_unless_an_operator_has_replaced_that_field_meanwhile() {
    let project = shop().config(CORE);
    edit(&project, |file| {
        file["entries"]["alice"] = by_hand("api", json!({"key": "a", "zone": "n"}))
    });
    let host = project.up();

    update(&host, "shop", &[], json!({"key": "b"})).response().result();
    assert_eq!(fields(&project, "alice"), json!({"key": "b", "zone": "n"}));

    edit(&project, |file| file["rival"] = json!({"key": "another-account"}));
    update(&host, "shop", &[], json!({"key": "c"})).response().result();
    assert_eq!(host.credential_of("shop")["key"], "another-account");
}

#[test]
fn a_token_that_the_module_cannot_persist_outlives_a_restart_until_an_operator_replaces_it() {
    let (issuer, project) = signed_in();
    edit(&project, |file| file["forgets"] = json!(true));
    let host = project.up();
    assert_eq!(host.credential_of("shop")["access_token"], "access-1");
    host.process.logged("the disk is read-only");
    assert_eq!(renewed(&host, "access-1"), "access-2");

    let host = host.crash(&project);
    assert_eq!(fields(&project, "alice")["refresh_token"], "refresh-0");
    assert_eq!(renewed(&host, "access-2"), "access-3");
    assert_eq!(issuer.offered(), ["refresh-0", "refresh-1", "refresh-2"]);

    let fresh = by_hand("account", json!({"access_token": "by-hand"}));
    edit(&project, |file| file["entries"]["alice"] = fresh);
    assert_eq!(host.crash(&project).credential_of("shop")["access_token"], "by-hand");
}

#[test]
fn an_entry_that_is_deleted_during_its_refresh_does_not_come_back() {
    let (issuer, project) = signed_in();
    let host = project.up();
    issuer.hold(true);
    let call = host.start_call("shop", "inspect", json!({}));
    issuer.wait_until_reached();

    edit(&project, |file| drop(file["entries"].as_object_mut().unwrap().remove("alice")));
    issuer.hold(false);

    assert_mentions(call.response().body, &["has been deleted"]);
    assert_eq!((fields(&project, "alice"), in_store(&project)), (Value::Null, Vec::new()));
}

#[test]
fn a_refusal_stands_until_an_operator_changes_the_entry() {
    let (issuer, project) = signed_in();
    issuer.fail(400, json!({"error": "invalid_grant"}));
    let host = project.up();
    host.call("shop", "inspect", json!({})).error("credential_refused");
    let host = host.crash(&project);
    host.call("shop", "inspect", json!({})).error("credential_refused");
    assert_eq!(issuer.offered().len(), 1);

    issuer.recover();
    edit(&project, |file| file["entries"]["alice"]["fields"]["access_token"] = json!("new"));
    assert_eq!(host.crash(&project).credential_of("shop")["access_token"], "access-1");
}

#[test]
fn a_file_entrys_rotated_token_goes_to_the_module_or_else_to_the_store() {
    for reason in [None, Some("not today")] {
        let issuer = Issuer::start("basic");
        let project = with_vault(issuer.serving(Project::new(), EXPIRED)).config(CORE);
        edit(&project, |file| file["readOnly"] = json!(reason));
        let host = project.up();
        assert_eq!(host.credential_of("shop")["access_token"], "access-1");

        assert_eq!(renewed(&host.crash(&project), "access-1"), "access-2");
        assert_eq!(issuer.offered(), ["refresh-0", "refresh-1"]);
        assert_eq!(in_store(&project).is_empty(), reason.is_none());
        assert_eq!(fields(&project, "alice")["refresh_token"] == "refresh-2", reason.is_none());
    }
}

#[test]
fn the_conformance_checks_offer_no_token_that_the_module_may_have_a_successor_of() {
    let issuer = Issuer::start("basic");
    let project = with_vault(issuer.serving(Project::new(), EXPIRED)).config(CORE);

    let unnamed = project.lf("conformance shop");
    let named = project.lf("conformance shop --using alice");

    let advice = ["`alice` can be refreshed", "a sign-in of its own"];
    assert_mentions(unnamed.stdout + &unnamed.stderr, &advice);
    assert_mentions(named.stderr, &advice);
    assert_omits(json!(project.rogues.details("shop", "credential")), &["refresh-0"]);
}

#[test]
fn a_read_only_module_refuses_a_sign_in_before_it_begins() {
    let (_issuer, project) = signed_in();
    edit(&project, |file| file["readOnly"] = json!("ask the platform team"));

    let said = project.lf("credential add shop --name carol").exits(1).stderr;

    assert_mentions(said, &["ask the platform team"]);
    assert_eq!(changes(&project, "carol"), ["assertWritable"]);
}
