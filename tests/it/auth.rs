//! Which secret goes where.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::harness::{Project, assert_mentions, assert_omits};

const SECRETS: &str = "install: {module: shop, key: open-sesame}";

#[test]
fn each_process_gets_a_fresh_token_of_256_bits() {
    let project = Project::new().rogue("shop", &[]).rogue("other", &[]);
    let host = project.up();
    let token = |name| host.inspect(name)["env"]["MODULE_TOKEN"].as_str().unwrap().to_owned();

    let first = token("shop");
    project.lf("restart shop").exits(0);

    assert_eq!(hex::decode(&first).unwrap().len(), 32);
    assert!(first != token("shop") && first != token("other"));
}

#[test]
fn a_token_in_env_is_used() {
    let project = Project::new().rogue_with("shop", &[], "env: {MODULE_TOKEN: chosen-token}");
    assert_eq!(project.up().inspect("shop")["headers"]["authorization"], "Bearer chosen-token");
}

#[test]
fn the_installs_secret_is_sent_as_its_auth_says() {
    let default = "x-listen-fire-adapter-secret";
    for (auth, header, value) in [
        ("kind: bearer", "authorization", "Bearer open-sesame"),
        ("kind: shared_secret", default, "open-sesame"),
        ("kind: shared_secret, header: X-Key", "x-key", "open-sesame"),
    ] {
        let step = format!("secret-header={header}");
        let steps: &[&str] = if header == "authorization" { &[] } else { &[&step] };
        let auth = format!("auth: {{{auth}, field: key}}");
        let started = Project::new().secrets(SECRETS).rogue_with("shop", steps, &auth);
        let remote = Project::new().secrets(SECRETS);
        let server = remote.standalone_rogue("shop", steps, &[("MODULE_TOKEN", "open-sesame")]);
        let url = format!("http://127.0.0.1:{}", server.line_after("listening "));
        let remote = remote.module("shop", &format!("url: {url}\n{auth}"));

        let seen = remote.up().inspect("shop");
        assert_eq!(seen["headers"][header], value);
        assert_eq!(seen["headers"].to_string().matches("open-sesame").count(), 1);

        // The protocol has a started module require `MODULE_TOKEN` as a bearer in any case.
        let seen = started.up().inspect("shop");
        assert_eq!(seen["env"]["MODULE_TOKEN"], "open-sesame");
        assert_eq!(seen["headers"][header], value);
        assert_eq!(seen["headers"]["authorization"], "Bearer open-sesame");
    }
}

#[test]
fn a_secret_in_the_environment_wins_over_the_file() {
    let project = Project::new()
        .secrets(SECRETS)
        .env("LF_SECRET__INSTALL__KEY", "from-the-environment")
        .rogue_with("shop", &[], "auth: {kind: bearer, field: key}");
    assert_eq!(project.up().inspect("shop")["env"]["MODULE_TOKEN"], "from-the-environment");
}

#[test]
fn only_declared_settings_are_sent() {
    let secrets = "install: {module: shop, key: open-sesame, base: app123, client_secret: undeclared}\n\
                   other: {module: other, base: not-yours}";
    let project = Project::new()
        .secrets(secrets)
        .rogue_with(
            "shop",
            &[r#"manifest={"settings":[{"name":"base"}]}"#],
            "auth: {kind: bearer, field: key}",
        )
        .rogue("other", &[]);
    let host = project.up();

    let seen = host.inspect("shop");
    assert_eq!(seen["envelope"]["settings"], json!({"base": "app123"}));
    assert_omits(seen, &["undeclared", "not-yours"]);
    assert_omits(host.inspect("other"), &["open-sesame", "app123", "not-yours"]);
}

#[test]
fn a_secret_for_plain_http_beyond_loopback_is_a_configuration_error() {
    // `check` only reads files, so nothing is sent to this name.
    let project = Project::new()
        .secrets(SECRETS)
        .module("shop", "url: http://shop.invalid/\nauth: {kind: bearer, field: key}");

    let problems = project.lf("check").exits(2).stderr;

    assert_mentions(&problems, &["shop/lf-external.yaml", "https"]);
    assert_omits(&problems, &["open-sesame"]);
}

#[test]
fn the_team_is_made_once_and_kept_unless_configured() {
    let team = |project: &Project| {
        let host = project.up();
        let seen = host.inspect("shop");
        project.lf("down").exits(0);
        seen["headers"]["x-listen-fire-team"].as_str().unwrap().parse::<uuid::Uuid>().unwrap()
    };
    let project = Project::new().rogue("shop", &[]);
    assert_eq!(team(&project), team(&project));

    let chosen = "0b9f4c1e-6a52-4d0e-9c57-3f1d2a7e8b60";
    assert_eq!(team(&project.config(&format!("team: {chosen}"))).to_string(), chosen);
}

#[test]
fn the_api_token_may_come_from_the_environment() {
    let project = Project::new().env("LF_API_TOKEN", "the-operators-token").rogue("shop", &[]);
    let host = project.up();

    assert_omits(host.with_token(Some("the-operators-token")).inspect("shop"), &["operators"]);
    project.lf("call shop echo").exits(0);
}

#[test]
fn state_and_sockets_are_private() {
    let project = Project::new().rogue("shop", &[]);
    let host = project.up();
    let socket = std::path::PathBuf::from(host.status()["socket"].as_str().unwrap());

    for path in [&project.path(".lf"), &project.path(".lf/api-token"), socket.parent().unwrap()] {
        let mode = path.metadata().unwrap().permissions().mode();
        assert_eq!(mode & 0o077, 0, "{} has mode {mode:o}", path.display());
    }
    assert_eq!(project.read(".lf/.gitignore").trim(), "*");
}
