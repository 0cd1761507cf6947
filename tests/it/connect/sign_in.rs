//! `lf credential add` for OAuth 2, with the test in the browser's place.

use serde_json::{Value, json};

use super::provider::{Provider, Query};
use super::sent;
use crate::harness::issuer::Issuer;
use crate::harness::{
    Client, Endpoint, Process, Project, Response, assert_mentions, assert_omits, repository,
};

const APP: &str = "connect shop --set client_id=app --set client_secret=app-secret";

pub fn declaring(provider: &str, mut oauth2: Value) -> Project {
    oauth2["authorizeUrl"] = json!(format!("{provider}/authorize?tenant=t1"));
    oauth2["tokenUrl"] = json!(format!("{provider}/token"));
    let credential = json!({"name": "acme", "kind": "oauth2", "fields": [], "oauth2": oauth2});
    Project::new().declaring(
        "shop",
        json!({"credentials": [credential], "methods": ["inspect", "echo", "invokeAction"]}),
    )
}

/// The waiting command, the page that it printed, and that page's query.
pub fn begin(project: &Project, flags: &str) -> (Process, String, Query) {
    let command = project.spawn(&format!("credential add shop {flags}"));
    let said = command.logged("paste");
    let page = said.lines().find(|line| line.starts_with("http")).unwrap().to_owned();
    let query = serde_urlencoded::from_str(page.split_once('?').unwrap().1).unwrap();
    (command, page, query)
}

fn redirect(page: &Query, rest: &str) -> String {
    format!("{}?state={}&{rest}", page["redirect_uri"], page["state"])
}

fn endpoint(url: &str) -> Endpoint {
    Endpoint::Tcp(url.parse::<http::Uri>().unwrap().port_u16().unwrap())
}

fn visit(url: &str) -> Response {
    let target = url.parse::<http::Uri>().unwrap().path_and_query().unwrap().to_string();
    Client { endpoint: endpoint(url), token: None }.request("GET", &target, "")
}

fn with_connector(project: Project) -> Project {
    let file = "externals/shop/lf-external.yaml";
    let manifest = repository("tests/fixtures/desk/connector.yaml");
    project.write(file, &format!("{}connector: {}", project.read(file), json!(manifest)));
    project.rogues.script("shop", "invokeAction", r#"{"ok": true, "result": {"id": "t"}}"#);
    project
}

#[test]
fn a_sign_in_gives_a_connector_its_scopes_and_its_fields() {
    let provider = Provider::new();
    let project = with_connector(declaring(&provider.url, json!({})));
    let _host = project.up();
    project.lf(APP).exits(0);
    let (command, _, page) = begin(&project, "--set site=a.desk.example");
    provider.await_code(&page, "basic");
    visit(&redirect(&page, "code=the-code")).expect(200);
    command.wait().exits(0);

    assert_mentions(project.lf("action desk.open").exits(1).stderr, &["lack `write`"]);
    project.lf("action desk.find").exits(0);
    assert_mentions(&project.rogues.asked("shop", "invokeAction")[0], &[r#""region":"eu""#]);
}

#[test]
fn the_redirect_finishes_a_sign_in_and_stray_requests_do_not() {
    let provider = Provider::new();
    let extra = json!({"prompt": "a&b=c", "state": "fixed"});
    let oauth2 = json!({"pkce": true, "scopes": ["read", "write"], "authorizeParams": extra});
    let project = declaring(&provider.url, oauth2);
    let _host = project.up();
    assert_mentions(project.lf("credential add shop").exits(2).stderr, &["lf connect"]);
    project.lf(APP).exits(0);

    let (command, _, page) = begin(&project, "--name alice");
    let keys = ["response_type", "client_id", "scope", "prompt", "tenant", "code_challenge_method"];
    assert_eq!(keys.map(|key| &page[key]), ["code", "app", "read write", "a&b=c", "t1", "S256"]);
    provider.await_code(&page, "basic");
    let callback = &page["redirect_uri"];
    let _idle = endpoint(callback).connect();
    visit(&callback.replace("callback", "favicon.ico")).expect(404);
    visit(&format!("{callback}?state=fixed&code=another")).expect(400);
    visit(&format!("{callback}?error=access_denied")).expect(400);
    visit(&redirect(&page, "code=the-code")).expect(200);

    assert_omits(format!("{:?}", command.wait().exits(0)), &["app-secret", "granted-token"]);
    let credential = sent(&project, "--using alice")["credential"].take();
    assert_eq!(credential["fields"]["access_token"], "granted-token");
}

#[test]
fn a_pasted_redirect_finishes_a_sign_in_with_no_host() {
    let provider = Provider::new();
    let project = declaring(&provider.url, json!({"clientAuth": "body"}));
    project.lf(APP).exits(0);

    let (command, _, stale) = begin(&project, "");
    let forged = format!("{}?state=guess&code=the-code\n", stale["redirect_uri"]);
    assert_mentions(command.feed(&forged).wait().exits(1).stderr, &["`state`"]);

    let (command, _, page) = begin(&project, "");
    assert!(page["state"] != stale["state"] && !page.contains_key("code_challenge"));
    provider.await_code(&page, "body");
    command.feed(&format!(" {}#_=_\r\n", redirect(&page, "code=the-code"))).wait().exits(0);

    assert_eq!(
        sent(&project, "--using acme")["credential"]["fields"]["access_token"],
        "granted-token"
    );
}

#[test]
fn a_refused_sign_in_is_reported_as_text_and_replaces_nothing() {
    let provider = Provider::new();
    let project = declaring(&provider.url, json!({}));
    let _host = project.up();
    project.lf(APP).exits(0);
    project.lf("credential add shop --set access_token=x --set expires_at=soon").exits(2);
    project.lf("credential add shop --set access_token=typed-token").exits(0);

    let (command, _, page) = begin(&project, "");
    let denied = "error=access_denied&error_description=%3Cb%3E%1B%5B2Jno";
    let shown = visit(&redirect(&page, denied)).expect(400);
    assert!(shown.headers["content-type"].starts_with("text/plain"));
    assert_mentions(command.wait().exits(1).stderr, &["access_denied: <b>no"]);

    let (command, _, page) = begin(&project, "");
    provider.await_code(&page, "basic");
    visit(&redirect(&page, "code=spent")).expect(400);
    assert_mentions(command.wait().exits(1).stderr, &["invalid_grant"]);

    assert_eq!(sent(&project, "")["credential"]["fields"], json!({"access_token": "typed-token"}));
}

#[test]
fn a_sign_in_fills_the_declared_fields_and_needs_only_those_that_the_provider_leaves_out() {
    let issuer = Issuer::start("basic");
    let mut credential = issuer.credential();
    credential["fields"] = json!([{"name": "instance_url", "secret": false}, {"name": "tenant"}]);
    let project = Project::new().declaring("shop", json!({"credentials": [credential]}));
    let _host = project.up();
    project.lf(APP).exits(0);
    let grant =
        json!({"access_token": "00D!AQ", "instance_url": "https://a.example", "expires_in": 60});
    issuer.fail(200, grant);

    let (command, _, page) = begin(&project, "");
    visit(&redirect(&page, "code=the-code")).expect(400);
    assert_mentions(command.wait().exits(1).stderr, &["--set tenant="]);

    let (command, _, page) = begin(&project, "--set tenant=t1");
    visit(&redirect(&page, "code=the-code")).expect(200);
    assert_mentions(command.wait().exits(0).stderr, &["no refresh token"]);
    let fields = sent(&project, "")["credential"]["fields"].take();
    assert_eq!([&fields["instance_url"], &fields["tenant"]], ["https://a.example", "t1"]);
}

#[test]
fn a_sign_in_keeps_the_scopes_wherever_the_answer_has_them() {
    let issuer = Issuer::start("basic");
    let project = with_connector(declaring(issuer.url().trim_end_matches("/token"), json!({})));
    let _host = project.up();
    project.lf(APP).exits(0);
    for (grant, is_lacking) in [
        (json!({"access_token": "granted", "scope": ["basic", "write"]}), false),
        (json!({"access_token": "granted", "scopes": ["basic"]}), true),
        (
            json!({"scope": "", "authed_user": {"access_token": "granted", "scope": "write,basic"}}),
            false,
        ),
        (json!({"access_token": "granted", "scope": ""}), false),
    ] {
        issuer.fail(200, grant);
        let (command, _, page) = begin(&project, "--set site=a.desk.example");
        visit(&redirect(&page, "code=the-code")).expect(200);
        command.wait().exits(0);

        let said = project.lf("action desk.open").stderr;
        assert_eq!(said.contains("lack `write`"), is_lacking, "{said}");
    }
}

#[test]
fn the_redirect_may_be_on_localhost_or_elsewhere() {
    let provider = Provider::new();
    let project = declaring(&provider.url, json!({}));
    let _host = project.up();
    project.lf(APP).exits(0);
    project.lf("credential add shop --redirect-uri localhost:3000").exits(2);

    let (command, _, page) = begin(&project, "--redirect-uri http://localhost:0/oauth-callback");
    let port = endpoint(&page["redirect_uri"]).port();
    assert_eq!(page["redirect_uri"], format!("http://localhost:{port}/oauth-callback"));
    provider.await_code(&page, "basic");
    visit(&redirect(&page, "code=the-code")).expect(200);
    command.wait().exits(0);

    // Slack takes only HTTPS. Nothing listens there, and the user pastes where the browser ends up.
    let (command, _, page) = begin(&project, "--redirect-uri https://localhost");
    assert_eq!(page["redirect_uri"], "https://localhost");
    provider.await_code(&page, "basic");
    command.feed(&format!("{}\n", redirect(&page, "code=the-code"))).wait().exits(0);
}

#[test]
fn the_project_may_name_the_redirect_and_a_flag_overrides_it() {
    let provider = Provider::new();
    let project = declaring(&provider.url, json!({})).config("oauth: {redirectUri: localhost}");
    assert_mentions(project.lf("check").exits(2).stderr, &["oauth.redirectUri", "write a URL"]);
    let project = project.config("oauth: {redirectUri: 'http://localhost:0/back'}");
    let _host = project.up();
    project.lf(APP).exits(0);

    let (command, _, page) = begin(&project, "");
    let port = endpoint(&page["redirect_uri"]).port();
    assert_eq!(page["redirect_uri"], format!("http://localhost:{port}/back"));
    provider.await_code(&page, "basic");
    visit(&redirect(&page, "code=the-code")).expect(200);
    command.wait().exits(0);

    for (flag, start) in
        [("--port 0", "http://127.0.0.1:"), ("--redirect-uri https://localhost", "https:")]
    {
        let (_command, _, page) = begin(&project, flag);
        assert!(page["redirect_uri"].starts_with(start), "{page:?}");
    }
}

#[test]
fn the_page_asks_for_what_a_provider_needs_to_grant_a_refresh_token() {
    let project = declaring("http://127.0.0.1:1", json!({"scopes": ["offline_access"]}));
    let _host = project.up();
    // The pages are only printed.
    for (page, prompt, access_type) in [
        ("https://accounts.google.com/o/oauth2/v2/auth", Some("consent"), Some("offline")),
        ("https://login.microsoftonline.com/common/oauth2/v2.0/authorize", None, None),
        ("https://acme.ciamlogin.com/t1/oauth2/v2.0/authorize", None, None),
        ("https://id.example/authorize", Some("consent"), None),
        ("https://id.example/authorize?prompt=login", Some("login"), None),
    ] {
        project.lf(&format!("{APP} --set 'oauth_authorize_url={page}'")).exits(0);
        let (_command, _, query) = begin(&project, "--no-browser");
        let asked = ["prompt", "access_type"].map(|name| query.get(name).map(String::as_str));
        assert_eq!(asked, [prompt, access_type], "{page}");
    }
}
