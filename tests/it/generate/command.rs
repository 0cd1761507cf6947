//! The command itself: where it writes, what it leaves alone, and `--check`.

use serde_json::{Value, json};

use super::{publish, shop};
use crate::connections_using::{ALICE, BOB, keyed};
use crate::harness::{Project, assert_mentions, assert_omits};
use crate::outbound::peers::{SECRET, Shop, failure};

fn order(fields: &[&str]) -> Value {
    let field = |name| json!({"fieldId": name, "displayName": name, "kind": "string"});
    let fields = Vec::from_iter(fields.iter().map(field));
    json!({"typeId": "Order", "displayName": "Order", "fields": fields, "references": []})
}

#[test]
fn check_fails_only_when_the_types_have_changed_and_says_what_to_run() {
    let shop = Shop::plain();
    let line = json!({"typeId": "Line", "displayName": "Line"});
    publish(&shop, json!([order(&["A", "B"]), line]));
    let project = shop.project("");
    let generate = "generate --lang python --out 'my app/types.py' shop";
    let check = || project.lf(&format!("{generate} --check"));
    let advice = format!("run `lf {generate}`");

    assert_mentions(check().exits(1).stderr, &["does not exist", &advice]);
    project.lf(generate).exits(0);
    let saved = format!("\u{feff}{}", project.read("my app/types.py").replace('\n', "\r\n"));
    project.write("my app/types.py", &saved);
    publish(&shop, json!([line, order(&["B", "A"])]));
    check().exits(0);

    publish(&shop, json!([line, order(&["A", "C"])]));
    assert_mentions(check().exits(1).stderr, &["is out of date", &advice]);
    assert_eq!(project.read("my app/types.py"), saved);
    project.lf(generate).exits(0);
    check().exits(0);
}

#[test]
fn the_file_is_the_same_with_a_host_and_has_only_the_named_modules() {
    let project = Project::new().bundled().config("listens: {welcome: {module: acme_crm}}");
    project.sh("mkdir deep && cd deep && $LF generate --lang ts");
    let _host = project.up();

    let all = project.lf("generate --lang ts --out - text acme_crm text").exits(0).stdout;
    assert_eq!(all, project.read("lf-types.ts"));
    assert_mentions(&all, &["AcmeCrmCompany", "WelcomeReceipt", "slugify"]);
    assert_omits(
        project.lf("generate --lang ts --out - text").exits(0).stdout,
        &["Acme", "Welcome"],
    );
}

#[test]
fn a_failure_leaves_the_file_as_it_was() {
    let shop = shop();
    let project = shop.project("").bundled();
    project.write("mine.ts", "const mine = 1;\n");
    project.lf("generate --lang ts").exits(0);
    let before = project.read("lf-types.ts");

    for (flags, status, words) in [
        ("--out mine.ts", 1, "not written by `lf generate`"),
        ("shpo", 2, "did you mean `shop`?"),
        ("--using alice", 2, "--using MODULE=alice"),
        ("--using shpo=alice", 2, "did you mean `shop`?"),
        ("--out - --check", 2, "--out"),
    ] {
        let said = project.lf(&format!("generate --lang ts {flags}")).exits(status).stderr;
        assert_mentions(said, &[words]);
    }
    shop.on("describe", |_, _| failure("away", true));
    assert_mentions(project.lf("generate --lang ts").exits(1).stderr, &["`shop`", "away"]);

    assert_eq!(project.read("lf-types.ts"), before);
    assert_eq!(project.read("mine.ts"), "const mine = 1;\n");
}

#[test]
fn a_module_is_asked_as_the_connection_that_is_named() {
    let shop = Shop::new(keyed());
    let secrets = format!("shop: {{module: shop, token: {SECRET}}}\n{ALICE}{BOB}");
    let project = shop.project("").secrets(&secrets);

    for (flags, key) in [("--using shop=alice", "alices-key"), ("shop --using bob", "of-bob")] {
        project.lf(&format!("generate --lang ts {flags}")).exits(0);
        assert_mentions(&shop.requests().pop().unwrap().body, &["listEntryPoints", key]);
    }
}
