//! `lf reload` and SIGHUP apply what the files say, and touch nothing else.

use std::fs;

use nix::sys::signal::Signal;
use serde_json::json;

use crate::harness::{Client, Endpoint, Host, Project, assert_mentions, assert_omits};

/// A running project whose files have since gained, changed and lost a module.
fn edited() -> (Project, Host) {
    let project = Project::new().rogue("same", &[]).rogue("gone", &[]).rogue_with(
        "edited",
        &[],
        "env: {KEPT: 1, DROPPED: 1}",
    );
    let host = project.up();
    project.rewrite("same", &[], "# Only a comment.\nreplicas: 1");
    project.rewrite("edited", &[], "env: {KEPT: 2}");
    project.rewrite("fresh", &[], "");
    fs::remove_dir_all(project.path("externals/gone")).unwrap();
    (project, host)
}

fn assert_applied(project: &Project, host: &Host) {
    assert_eq!(project.rogues.started("same"), [host.pid_of("same")]);
    assert_eq!(project.rogues.signals("same"), []);
    let env = host.inspect("edited")["env"].take();
    assert_eq!((&env["KEPT"], env.get("DROPPED")), (&json!("2"), None));
    host.inspect("fresh");
    host.perform("gone", &[]).response().expect(404);
    assert_eq!(project.rogues.alive("gone"), []);
}

#[test]
fn a_reload_adds_changes_and_removes_and_says_so() {
    let (project, host) = edited();

    assert_eq!(project.lf("reload").exits(0).stdout, "added fresh\nchanged edited\nremoved gone\n");

    assert_applied(&project, &host);
    assert_eq!(project.rogues.alive("edited").len(), 1);
    assert_eq!(project.lf("reload").exits(0).stdout, "no module has changed\n");
}

#[test]
fn sighup_does_the_same_and_survives_broken_files() {
    let (project, host) = edited();
    project.write("externals/broken/lf-external.yaml", "name: [");
    host.process.signal(Signal::SIGHUP);
    host.process.logged("nothing was changed");
    host.perform("gone", &[]).response().result();
    assert_eq!(project.rogues.started("fresh"), []);

    fs::remove_dir_all(project.path("externals/broken")).unwrap();
    host.process.signal(Signal::SIGHUP);

    assert_mentions(host.process.logged("removed `gone`"), &["added `fresh`", "changed `edited`"]);
    assert_applied(&project, &host);
}

#[test]
fn json_lists_what_was_done_and_one_failure_holds_back_nothing_else() {
    let (project, host) = edited();
    project.rewrite("broken", &["exit=7"], "");

    let mut report = project.lf("reload --json").exits(1).json();

    assert_mentions(report["failures"].take(), &["broken", "code 7"]);
    let expected = json!({
        "added": ["broken", "fresh"],
        "changed": ["edited"],
        "removed": ["gone"],
        "failures": null,
        "needsRestart": [],
    });
    assert_eq!(report, expected);
    assert_applied(&project, &host);
}

#[test]
fn a_reload_without_a_host_fails() {
    assert_mentions(Project::new().lf("reload").exits(1).stderr, &["lf up"]);
}

#[test]
fn a_removed_module_finishes_its_call_and_cannot_be_started_meanwhile() {
    let (project, host) = edited();
    let call = host.hold(&project, "gone", "finish");

    let reload = project.spawn("reload");
    host.wait_for_state("gone", "stopping");
    for command in ["start gone", "restart gone"] {
        assert_mentions(project.lf(command).exits(1).stderr, &["being removed"]);
    }
    project.rogues.open("finish");

    call.response().result();
    reload.wait().exits(0);
}

#[test]
fn new_modules_start_in_their_order() {
    let project = Project::new();
    let _host = project.up();
    project.rewrite("app", &[], "after: [base]");
    project.rewrite("base", &["await=go"], "");

    let reload = project.spawn("reload");
    project.rogues.wait_until_reached("go");
    project.process_start_barrier();
    project.rogues.open("go");
    reload.wait().exits(0);

    project.rogues.assert_order(&["base answer manifest", "app start"]);
}

#[test]
fn a_changed_secret_replaces_only_its_module_and_is_never_shown() {
    let secrets = |token| format!("shop: {{module: shop, token: {token}}}");
    let project = Project::new()
        .rogue("bank", &[])
        .rogue_with("shop", &[], "auth: {kind: bearer, field: token}")
        .secrets(&secrets("first-secret"));
    let host = project.up();
    let project = project.secrets(&secrets("second-secret"));

    let output = project.lf("reload").exits(0);

    assert_eq!(output.stdout, "changed shop\n");
    assert_eq!(host.inspect("shop")["env"]["MODULE_TOKEN"], "second-secret");
    assert_eq!(project.rogues.started("bank").len(), 1);
    assert_omits(output.stderr + &host.process.stderr(), &["first-secret", "second-secret"]);
}

#[test]
fn stopped_stays_stopped_and_idle_idle_and_both_start_as_the_files_now_say() {
    let project = Project::new().rogue("shop", &[]).rogue_with("lazy", &[], "start: lazy");
    let host = project.up();
    project.lf("stop shop").exits(0);
    project.rewrite("shop", &[], "env: {EDITION: 2}");
    project.rewrite("lazy", &[], "env: {EDITION: 2}\nstart: lazy");

    project.lf("reload").exits(0);

    assert_eq!([&host.module("shop")["state"], &host.module("lazy")["state"]], ["stopped", "idle"]);
    project.lf("start shop").exits(0);
    for name in ["shop", "lazy"] {
        assert_eq!(host.inspect(name)["env"]["EDITION"], "2");
    }
}

#[test]
fn keys_that_need_a_full_restart_are_named_and_the_rest_is_applied() {
    let (project, host) = edited();
    let team = "team: 6f1c1e0a-3b1f-4c56-9d55-0c1d2e3f4a5b";
    project.write("lf.yaml", &format!("listen: 127.0.0.1:1\nmaxBodySize: 1MiB\n{team}"));

    let output = project.lf("reload --json").exits(0);

    assert_eq!(output.json()["needsRestart"], json!(["listen", "maxBodySize", "team"]));
    assert_mentions(output.stderr, &["`listen`", "full restart"]);
    assert_applied(&project, &host);
    host.tcp.inspect("same");
}

#[test]
fn a_renewed_certificate_is_served_and_half_of_one_is_refused() {
    let project = Project::new().https().rogue("shop", &[]);
    let host = project.up();
    let renewed = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();

    project.write("cert.pem", &renewed.cert.pem());
    assert_mentions(project.lf("reload").exits(2).stderr, &["tls"]);
    host.tcp.inspect("shop");

    project.write("key.pem", &renewed.signing_key.serialize_pem());
    project.lf("reload").exits(0);
    let endpoint = Endpoint::Tls(host.tcp.endpoint.port(), renewed.cert.der().clone());
    Client { endpoint, ..host.tcp.clone() }.inspect("shop");
    assert_eq!(project.rogues.started("shop").len(), 1);
}

#[test]
fn a_reload_says_which_listens_it_has_added_changed_and_removed() {
    let project = Project::new()
        .config("listens: {same: {module: shop}, edited: {module: shop}, gone: {module: shop}}")
        .rogue("shop", &[]);
    let _host = project.up();
    let write = |listens: &str| {
        project.write("lf.yaml", &format!("listen: 127.0.0.1:0\nlistens: {{{listens}}}"))
    };

    write("new: {module: shop}, edited: {module: shop, events: [x]}, same: {module: shop}");
    let said = project.lf("reload").exits(0).stdout;
    write(
        "same: {module: shop, every: 1m}, refused: {module: shop, every: 1m}, new: {module: shop}",
    );
    let with_refusals = project.lf("reload --json").exits(1).json();

    assert_eq!(said, "added listen new\nchanged listen edited\nremoved listen gone\n");
    assert_eq!(
        with_refusals["listens"],
        json!({"added": [], "changed": [], "removed": ["edited"]})
    );
}
