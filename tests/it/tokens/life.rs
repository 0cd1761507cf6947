//! Creating, keeping, listing, revoking and expiring.

use jiff::SignedDuration;
use serde_json::json;

use super::{post, refused, scoped, two_customers};
use crate::clock::{falsify_clock, set_clock};
use crate::damaged::{DAMAGE, damage_key};
use crate::harness::postgres::{CORE, Schema};
use crate::harness::{Client, Pending, Project, Spy, assert_mentions, assert_omits, eventually};
use crate::outbound::get;

fn status_of_call(client: &Client) -> u16 {
    client.call("plain", "echo", json!({})).status
}

#[track_caller]
fn assert_invalid(client: &Client, why: &str) {
    let refusal = client.call("plain", "echo", json!({})).expect(401).json();
    assert_eq!(
        (&refusal["error"], &refusal["dispatched"]),
        (&json!("invalid_token"), &json!(false))
    );
    assert_mentions(refusal, &[why]);
}

/// Makes one call on a connection that stays open, and returns its status.
fn call_on(connection: &mut Pending, token: &str) -> u16 {
    let body = r#"{"method":"echo"}"#;
    let head = format!("authorization: Bearer {token}\r\ncontent-length: {}", body.len());
    write!(connection.0, "POST /v1/modules/plain HTTP/1.1\r\n{head}\r\n\r\n{body}").unwrap();
    connection.next_response().status
}

#[test]
fn a_token_is_shown_once_kept_hashed_and_carried_by_an_export() {
    let project = two_customers();
    let create = "token create night_job --module plain --listen 'a-*' --read-only --expires 30d";
    let token = project.lf(create).exits(0).stdout.trim().to_owned();
    let secret = token.strip_prefix("lft_night_job_").unwrap();

    let listed = project.lf("token list --json").exits(0).json()["tokens"].take();
    let scope = json!({"modules": ["plain"], "using": [], "listens": ["a-*"], "readOnly": true});
    assert_eq!((&listed[0]["name"], &listed[0]["scope"]), (&json!("night_job"), &scope));
    let table = project.lf("token list").exits(0).stdout;
    assert_mentions(&table, &["night_job", "a-*", "read-only"]);
    let export = project.lf("store export").exits(0).stdout;
    assert_omits([listed.to_string(), table, export.clone()].concat(), &[&secret[..32]]);

    let moved = two_customers();
    moved.write("export.jsonl", &export);
    moved.lf("store import export.jsonl").exits(0);
    let host = moved.up();
    host.with_token(Some(&token)).call("plain", "manifest", json!({})).result();
    assert_omits(host.process.stderr(), &[&secret[..32]]);
}

#[test]
fn bad_requests_create_nothing_and_doubtful_ones_are_warned_of() {
    let project = two_customers().rogue_with("vault", &[], "kind: core\nslot: judge");
    let host = project.up();
    for (args, why) in [
        ("a/b", "letters, digits"),
        ("t --module shpo", "did you mean `shop`"),
        ("t --module vault", "no module that a token can call"),
        ("t --listen 'a*b'", "not at its end"),
        ("t --using ''", "not a name"),
        ("t --expires 0", "more than zero"),
        ("t --expires soon", "not a duration"),
    ] {
        assert_mentions(project.lf(&format!("token create {args}")).exits(2).stderr, &[why]);
    }
    post(&host, "/v1/tokens", json!({"name": "t", "scope": {"readonly": true}})).expect(400);
    assert_eq!(get(&host, "/v1/tokens"), json!({"tokens": []}));

    for (args, warning) in [
        ("none", "allows nothing"),
        ("unusable --module shop", "`--using alice`"),
        ("early --module shop --using alcie", "no connection `alcie`"),
    ] {
        assert_mentions(project.lf(&format!("token create {args}")).exits(0).stderr, &[warning]);
    }
    assert_omits(project.lf("token create t --module plain").exits(0).stderr, &["warning"]);
    assert_mentions(project.lf("token create t").exits(1).stderr, &["already"]);
    assert_mentions(project.lf("token revoke u").exits(1).stderr, &["no token `u`"]);
}

#[test]
fn a_scoped_token_in_the_environment_never_becomes_the_api_token() {
    let project = two_customers();
    let token = project.lf("token create job --module plain").exits(0).stdout;
    project.write(".env", &format!("LF_API_TOKEN={token}"));

    for command in ["up", "call shop echo"] {
        assert_mentions(project.lf(command).exits(1).stderr, &["holds a scoped token"]);
    }
}

#[test]
fn a_revocation_counts_on_an_open_connection_and_outlasts_the_names_reuse() {
    let project = two_customers();
    let host = project.up();
    let first = scoped(&project, &host, "job --module plain");
    let (mut connection, token) =
        (Pending(host.tcp.endpoint.connect()), first.token.as_ref().unwrap());
    // The API token's call is served by the lean server, which must not vouch for the next.
    assert_eq!(call_on(&mut connection, host.token.as_ref().unwrap()), 200);
    assert_eq!(call_on(&mut connection, token), 200);

    project.lf("token revoke job").exits(0);
    assert_eq!(call_on(&mut connection, token), 401);

    assert_eq!(status_of_call(&scoped(&project, &host, "job --module plain")), 200);
    assert_invalid(&first, "revoked");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn every_host_of_a_store_knows_at_once_of_a_creation_and_a_revocation() {
    let schema = Schema::new();
    let projects = [(); 2].map(|()| schema.serve(Project::new().config(CORE).rogue("plain", &[])));
    let hosts = projects.each_ref().map(Project::up);
    let mut connection = Pending(hosts[1].tcp.endpoint.connect());
    for _ in 0..20 {
        let request = json!({"name": "job", "scope": {"modules": ["plain"]}});
        let token = post(&hosts[0], "/v1/tokens", request).expect(200).json()["token"].take();
        assert_eq!(call_on(&mut connection, token.as_str().unwrap()), 200);
        hosts[0].request("DELETE", "/v1/tokens/job", "").expect(200);
        assert_eq!(call_on(&mut connection, token.as_str().unwrap()), 401);
    }
}

#[test]
fn an_expired_token_is_refused_listed_as_such_and_gives_up_its_name() {
    let project = two_customers();
    let host = project.up();
    let brief = scoped(&project, &host, "job --module plain --expires 1ms");
    eventually("it expires", || status_of_call(&brief) == 401);

    assert_invalid(&brief, "expired");
    assert_mentions(project.lf("token list").exits(0).stdout, &["expired"]);
    assert_eq!(status_of_call(&scoped(&project, &host, "job --module plain --expires 1h")), 200);
}

#[test]
#[ignore = "needs libfaketime"]
fn a_token_expires_by_the_wall_clock() {
    let project = falsify_clock(two_customers());
    let host = project.up();
    let client = scoped(&project, &host, "job --module plain --expires 2h");
    set_clock(&project, SignedDuration::from_hours(1));
    assert_eq!(status_of_call(&client), 200);
    set_clock(&project, SignedDuration::from_hours(3));
    assert_invalid(&client, "expired");
}

#[test]
fn a_wrong_token_is_refused_without_asking_the_store() {
    let spy = Spy::store();
    let project = spy.project(&[]).rogue("plain", &[]);
    let host = project.up();
    let client = scoped(&project, &host, "job --module plain");
    let reads = || {
        let all = Spy::requests(&project, "kv.get").into_iter();
        all.filter(|request| request.to_string().contains("@lf/tokens")).count()
    };
    let (token, before) = (client.token.clone().unwrap(), reads());

    for wrong in [
        "lft_".into(),
        token.replace("job", "jog"),
        token[..token.len() - 1].into(),
        token.clone() + "0",
    ] {
        assert_invalid(&client.with_token(Some(&wrong)), "not valid");
    }
    assert_eq!(status_of_call(&client.with_token(Some(&token[1..]))), 401);

    assert_eq!(reads(), before);
    assert_eq!((status_of_call(&client), reads()), (200, before + 1));
}

#[test]
fn a_record_that_cannot_be_read_opens_nothing_and_harms_no_other() {
    let project = two_customers();
    let host = project.up();
    let other = scoped(&project, &host, "other --module plain");
    for (value, flaw) in DAMAGE {
        let client = scoped(&project, &host, "job --module plain");
        damage_key(&project, "job", value);

        assert!(matches!(status_of_call(&client), 401 | 503), "{value}");
        assert_mentions(project.lf("token list").exits(0).stdout, &[flaw, "other"]);
        assert_eq!(status_of_call(&other), 200);
        project.lf("token revoke job").exits(0);
    }
}

#[tokio::test]
async fn the_rust_client_manages_tokens_and_is_held_to_one() {
    let project = two_customers();
    let host = project.up();
    let url = host.status()["url"].take();
    let connect = |token: &str| lf::Client::new(url.as_str().unwrap(), token).unwrap();
    let (operator, mut request) =
        (connect(host.token.as_ref().unwrap()), lf::TokenRequest::new("job"));
    request.scope.modules.push("plain".into());

    let created = operator.create_token(&request).await.unwrap();
    assert_omits(format!("{created:?}"), &[&created.token]);
    assert_eq!(operator.tokens().await.unwrap()[0].scope, request.scope);
    let client = connect(&created.token);
    let echo =
        async |module| client.module(module).call_method::<serde_json::Value>("echo", &()).await;
    echo("plain").await.unwrap();
    let error = echo("shop").await.unwrap_err();
    assert!(matches!(error, lf::Error::Refused { status: 403, .. }) && !error.is_outcome_unknown());
    refused(host.with_token(Some(&created.token)).request("GET", "/v1/tokens", ""), "API token");

    operator.revoke_token("job").await.unwrap();
    assert_mentions(echo("plain").await.unwrap_err().to_string(), &["revoked"]);
}
