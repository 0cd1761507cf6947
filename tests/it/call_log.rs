//! The line that each failed call leaves in the log.

use serde_json::json;

use crate::harness::{Host, Project, assert_mentions, assert_omits, wait_for};

fn fail(host: &Host, module: &str, code: &str, message: &str) {
    let answer = json!({"ok": false, "error": {"code": code, "message": message}});
    host.call(module, "echo", json!({"reply": {"body": answer.to_string()}})).error(code);
}

/// What the host itself has logged about `module`.
fn lines(host: &Host, module: &str) -> Vec<String> {
    let page = host.request("GET", &format!("/v1/logs?module={module}&lines=1000"), "").json();
    let lines = page["lines"].as_array().unwrap().iter().filter(|line| line["level"] == "warn");
    lines.map(|line| line["message"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn a_failed_call_logs_one_line_with_its_module_method_and_code() {
    let project = Project::new().rogue("shop", &[]);
    let host = project.up();

    host.inspect("shop");
    fail(&host, "shop", "out_of_stock", "none left");
    host.call("shop", "nonesuch", json!({})).error("method_not_implemented");
    host.perform("shop?timeout=50ms", &["await=never"]).response().error("timeout");

    let lines = lines(&host, "shop");
    assert_eq!(lines.len(), 3, "{lines:?}");
    assert_mentions(&lines[0], &["`echo`", "`out_of_stock`", "none left"]);
    assert_mentions(&lines[1], &["`nonesuch`", "`method_not_implemented`"]);
    assert_mentions(&lines[2], &["`echo`", "`timeout`"]);
}

#[test]
fn a_failed_call_of_the_hosts_own_is_logged() {
    let manifest = json!({"methods": ["poll"], "poll": {"intervalSeconds": 3600}});
    let project =
        Project::new().config("listens: {all: {module: shop}}").declaring("shop", manifest);
    let error = json!({"code": "till_shut", "message": "not today"});
    project.rogues.script("shop", "poll", json!({"ok": false, "error": error}));

    project.up().process.logged("`poll` failed with `till_shut`");
}

#[test]
fn a_noisy_failure_is_counted_and_hides_no_other() {
    let project = Project::new().rogue("noisy", &[]).rogue("quiet", &[]);
    let host = project.up();

    (0..200).for_each(|_| fail(&host, "noisy", "again", "and again"));
    fail(&host, "noisy", "rare", "once");
    fail(&host, "quiet", "again", "once");

    assert_eq!(lines(&host, "quiet").len(), 1);
    let logged = wait_for("every failure is logged or counted", || {
        let lines = lines(&host, "noisy");
        let count = |line: &String| match line.strip_prefix("left out ") {
            Some(rest) => rest.split(' ').next().unwrap().parse().unwrap(),
            None => 1,
        };
        (lines.iter().map(count).sum::<usize>() == 201).then_some(lines)
    });
    assert!(logged.len() < 100, "{logged:?}");
    assert_mentions(logged.join("\n"), &["`rare`"]);
}

#[test]
fn a_modules_error_stays_one_short_line_of_text_without_secrets() {
    let project =
        Project::new().rogue("shop", &[]).secrets("app: {module: shop, key: open-sesame}");
    let host = project.up();

    let message = format!("open-sesame\nforged \u{1b}[31m{}open-sesame", "x".repeat(270));
    fail(&host, "shop", "bad\ncode", &(message + &"y".repeat(100_000)));

    let lines = lines(&host, "shop");
    assert!(lines.len() == 1 && lines[0].len() < 1000, "{lines:?}");
    assert_mentions(&lines[0], &[r"bad\ncode", r"[secret]\nforged"]);
    assert_omits(&lines[0], &["open-", "\u{1b}"]);
}
