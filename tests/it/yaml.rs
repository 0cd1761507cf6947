//! How a project's files are found and parsed.

use std::fs;

use crate::harness::{Host, Project, assert_mentions, assert_omits};

/// What `lf check` says against the project.
#[track_caller]
pub fn refusal(project: &Project) -> String {
    project.lf("check").exits(2).stderr
}

#[test]
fn an_alias_takes_the_latest_anchor_of_its_name() {
    let keys = "env: {A: &k one, B: &k two, C: &other three, D: *k}\n\
                auth: {kind: bearer, field: token}";
    let project = Project::new().rogue_with("shop", &[], keys).secrets(
        "x-old: &key old\nx-own: &key own\nx-bank: &bank theirs\nshop: {module: shop, token: *key}",
    );
    let env = project.up().inspect("shop")["env"].take();
    assert_eq!([&env["D"], &env["MODULE_TOKEN"]], ["two", "own"]);
}

#[test]
fn a_closing_bracket_may_line_up_with_its_key() {
    let keys = "command: [\n  \"sh\",\n  \"x\"\n]\nenv: {\n  \"A\": \"b\"\n}\npassEnv: [A,\nB]";
    Project::new().module("shop", keys).lf("check").exits(0);
}

#[test]
fn what_yaml_would_misread_is_refused_with_its_line() {
    for (keys, advice) in [
        ("env: {A: !env HOME}", "write `${NAME}`"),
        ("env: !include env.yaml", "included file"),
        ("env: {A: !!binary aGk=}", "tags are not supported"),
        ("env: {A: &password }", "quote text that starts with `&`"),
        ("env: {A: *password }", "quote text that starts with `*`"),
        ("env: {A: ${HOME}/db}", "quote text that holds `${`"),
        ("env: [A=b]", "write `NAME: value`"),
        ("environment: {A: b}", "write `env`"),
        ("env_file: .env", "`passEnv`"),
        ("depends_on: [bank]", "`after`"),
    ] {
        let project = Project::new().rogue_with("shop", &[], keys);
        assert_mentions(refusal(&project), &["shop/lf-external.yaml:3: ", advice]);
    }
}

#[test]
fn a_file_that_would_grow_without_bound_is_refused() {
    let level = |n: usize| format!("x-{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9));
    let laughs = format!("x-0: &a0 [a]\n{}", (1..12).map(level).collect::<String>());
    let chain = (1..100).map(|n| format!("x-{n}: &a{n} [*a{}]\n", n - 1)).collect::<String>();
    for (yaml, problem) in [
        (laughs, "too large"),
        (format!("x-0: &a0 a\n{chain}"), "nested more than 64"),
        ("x-a: &a [*a]".into(), "nested more than 64"),
        (format!("x-a: {}", "[".repeat(1_000_000)), "nested more than 64"),
        (format!("x-a:\n{}a", "- ".repeat(100_000)), "nested more than 64"),
        (format!("team: {}", "${BIG}".repeat(100_000)), "too large"),
        (format!("team: {}{}", "${A:-".repeat(50_000), "}".repeat(50_000)), "nested more than 16"),
    ] {
        let project = Project::new().env("BIG", &"a".repeat(100_000)).config(&yaml);
        assert_mentions(refusal(&project), &[problem]);
    }
}

#[test]
fn a_near_miss_of_the_project_file_is_named() {
    for name in ["lf.yml", "LF.yaml", ".lf.yaml", "lf.yaml.txt"] {
        let project = Project::in_folder("project");
        project.write(name, "");
        assert_mentions(refusal(&project), &[&format!("{name}: "), "named lf.yaml"]);
        assert_mentions(project.lf("check --config .").exits(2).stderr, &[&format!("{name}: ")]);
    }
}

#[test]
fn a_near_miss_is_not_passed_over_for_a_project_above() {
    let project = Project::new();
    project.write("inner/lf.yml", "");
    project.write("other/ci.yaml", "");
    assert_mentions(project.lf("check --config inner").exits(2).stderr, &["lf.yml"]);
    let check = |folder| project.command("check").current_dir(project.path(folder)).output();
    assert!(!check("inner").unwrap().status.success());
    assert!(check("other").unwrap().status.success());
}

#[test]
fn near_misses_of_the_other_files_are_named() {
    for file in [".lf/secrets.yml", "externals/a/lf-external.yml", "externals/a/lf_external.yaml"] {
        let project = Project::new();
        project.write(file, "");
        assert_mentions(refusal(&project), &[file, "rename"]);
    }
    let project = Project::new();
    project.write("secrets.yaml", "");
    assert_mentions(project.lf("check").exits(0).stderr, &["move it to .lf/secrets.yaml"]);
}

#[test]
fn the_project_that_init_writes_gives_no_warning() {
    let project = Project::in_folder("fresh");
    project.lf("init").exits(0);
    let config = project.read("lf.yaml");
    let listen = config.lines().find(|line| line.starts_with("listen:")).unwrap();
    fs::write(project.path("lf.yaml"), config.replace(listen, "listen: 0")).unwrap();

    let host = Host::adopt(&project, project.spawn("up --log-level warn")).started();
    let printed = project.lf("reload").exits(0).stderr + &project.lf("check").exits(0).stderr;
    assert_eq!(host.status()["webhooks"][0]["state"], "subscribed");
    project.lf("down").exits(0);
    assert_omits(printed + &host.process.wait().stderr, &["publicUrl", "warn", "WARN", "note:"]);
}
