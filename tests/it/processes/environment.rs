//! What a process is given: variables, the API, and the sandbox.

use serde_json::{Value, json};

use crate::harness::{Client, Endpoint, Project, assert_mentions, assert_omits};

fn one_off(command: &str, mut keys: Value) -> Value {
    (keys["command"], keys["ready"]) = (command.into(), "exit".into());
    keys
}

#[test]
fn a_process_has_every_variable_but_the_secrets() {
    let project = (Project::new().rogue("shop", &[]))
        .secrets("shop: {module: shop, token: '${SHOP_TOKEN}'}")
        .env("FROM_SHELL", "a b; c")
        .env("LF_API_TOKEN", "hush-0123456789abcdef0123456789abcdef")
        .env("LF_SECRET__SHOP__OTHER", "hush-other");
    project.write(".env", "FROM_FILE=file\nSHOP_TOKEN=hush-shop\n");
    project.run_processes(json!({
        "all": one_off(r#"env > all; echo "${FROM_SHELL}" > word"#, json!({ "env": { "OWN": "${FROM_FILE}-2" } })),
        "trusted": one_off("echo has $SHOP_TOKEN | tee trusted", json!({ "passEnv": "SHOP_TOKEN" })),
    }));
    let host = project.up();
    assert_mentions(
        project.read("all"),
        &["FROM_SHELL=a b; c\n", "FROM_FILE=file\n", "OWN=file-2\n"],
    );
    assert_omits(project.read("all"), &["hush", "LF_URL"]);
    assert_eq!(project.read("word"), "a b; c\n");
    assert_eq!(project.read("trusted"), "has hush-shop\n");
    assert_omits(host.process.logged("has [secret]"), &["hush"]);
}

/// A client with the URL and the token that a process has written to `file`.
fn client_in(project: &Project, file: &str) -> Client {
    let written = project.read(file);
    let (url, token) = written.trim().split_once(' ').unwrap();
    let endpoint = match url.strip_prefix("unix:") {
        Some(socket) => Endpoint::Unix(socket.into()),
        None => Endpoint::Tcp(url.strip_prefix("http://127.0.0.1:").unwrap().parse().unwrap()),
    };
    Client { endpoint, token: Some(token.into()) }
}

#[test]
fn api_gives_a_url_and_a_token_that_work_and_are_not_logged() {
    let app = one_off("echo $LF_URL $LF_API_TOKEN | tee given", json!({ "api": true }));
    for (project, scheme) in [(Project::new(), "http:"), (Project::new().https(), "unix:")] {
        project.write("lf.yaml", &format!("{}processes: {{app: {app}}}", project.read("lf.yaml")));
        let host = project.up();
        assert!(project.read("given").starts_with(scheme));
        client_in(&project, "given").request("GET", "/v1/modules", "").expect(200);
        host.process.logged(" [secret]");
    }
}

#[test]
fn a_scope_gives_a_token_that_allows_only_that_and_ends_with_its_process() {
    let project = Project::new().rogue("shop", &[]).rogue("till", &[]);
    let (write, api) =
        ("echo $LF_URL $LF_API_TOKEN >", json!({ "modules": "shop", "readOnly": true }));
    let command = format!("{write} given; echo up; exec sleep 1000");
    project.run_processes(json!({
        "app": { "command": command, "api": api, "ready": { "log": "up" } },
        "seed": one_off(&format!("{write} spent"), json!({ "api": api })),
    }));
    let _host = project.up();
    let call = |client: &Client, module, method| client.call(module, method, json!({})).status;
    let first = client_in(&project, "given");
    assert_eq!(call(&first, "shop", "manifest"), 200);
    assert_eq!([call(&first, "till", "manifest"), call(&first, "shop", "createRecord")], [403; 2]);
    first.request("POST", "/v1/processes/app/stop", "").expect(403);
    assert_eq!(call(&client_in(&project, "spent"), "shop", "manifest"), 401);

    project.lf("restart app").exits(0);
    assert_eq!(call(&first, "shop", "manifest"), 401);
    assert_eq!(call(&client_in(&project, "given"), "shop", "manifest"), 200);
}

#[test]
fn only_a_sandbox_keeps_a_process_from_the_project_s_secrets() {
    let project = Project::new();
    let script = "cat .lf/api-token > /dev/null";
    project.run_processes(json!({
        "free": one_off(script, json!({})),
        "held": one_off(script, json!({ "sandbox": true })),
    }));
    let host = project.up();
    assert_eq!(host.plain("free")["state"], "completed");
    assert_eq!(host.plain("held")["state"], "failed");
}
