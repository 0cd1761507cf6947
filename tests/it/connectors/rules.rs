//! Each rule for a manifest or an overlay, with an edit that follows it and one that breaks it.

use serde_json::{Value, json};

use super::{desk, edited};
use crate::harness::{Project, assert_mentions, repository};

/// Edits that pass, edits that fail, and how the failure starts: its path, and perhaps its message.
#[rustfmt::skip]
const MANIFESTS: &[(&str, &str, &str)] = &[
    // Structure and identity
    ("x-note = anything", "colour = red", "colour: unknown key"),
    ("actions/find/x-note = 1", "actions/find/timeout = 5", "actions.find.timeout: unknown key"),
    ("triggers/opened/sample = {}", "triggers/opened/retry = 5", "triggers.opened.retry: unknown key"),
    ("actions =", "actions = ; triggers =", ": declares nothing"),
    ("triggers =", "actions = {}; triggers = {}", ": declares nothing"),
    ("self_hosted = false", "self_hosted = 'yes'", "self_hosted: must be a boolean"),
    ("manifest = 1", "manifest = 2", "manifest: manifest format 2 is not supported"),
    ("manifest = 1", "manifest = 0", "manifest: expected a positive integer"),
    ("manifest = 1", "manifest =", ": `manifest` is missing"),
    ("connector = desk_2", "connector = Desk", "connector"),
    ("connector = d", "connector =", ": `connector` is missing"),
    ("version = 2.0.0-rc.1+build.5", "version = '1.2'", "version: is not SemVer"),
    ("version = 0.0.1", "version =", ": `version` is missing"),
    ("schemas/a_1 = {properties: {}}", "schemas/A = {properties: {}}", "schemas.A"),
    ("triggers/t2 = {kind: schedule, binds: t}", "triggers/2t = {kind: schedule, binds: t}", "triggers.2t"),
    ("actions/find/input/_Up = {type: int}", "actions/find/input/a-b = {type: int}", "actions.find.input.a-b"),
    // Authentication
    ("auth/type = oauth2", "auth =", ": `auth` is missing"),
    ("auth/type = x-kerberos", "auth/type = kerberos", "auth.type: unknown scheme"),
    ("auth/type = basic", "auth/type =", "auth: `type` is missing"),
    ("auth/scopes = [a, b]", "auth/scopes = [a, a]", "auth.scopes[1]"),
    ("auth = {type: none}; actions/open/scopes = ; triggers/changed/scopes =",
     "auth/type = none; actions/open/scopes = ; triggers/changed/scopes =", "auth.scopes"),
    ("auth/type = bearer", "auth = {type: none}; triggers/changed/scopes =", "actions.open.scopes"),
    // Connection fields
    ("connection/site/pattern = ; self_hosted = true", "connection/site/pattern =", "connection.site: a field with `in: host`"),
    ("connection/region/in = path", "connection/region/in = query", "connection.region.in"),
    ("connection/region/source = user", "connection/region/source = env", "connection.region.source"),
    ("connection/region/prompt = Where", "actions/find/input/limit/prompt = Where", "actions.find.input.limit.prompt"),
    // Fields, schemas and references
    ("actions/find/input/limit = {type: 'map[string, list[ticket]]'}", "actions/find/input/limit = {type: 'map[int, int]'}", "actions.find.input.limit.type"),
    ("actions/find/input/limit = {type: duration}", "actions/find/input/limit = {type: integer}", "actions.find.input.limit.type: unknown type"),
    ("actions/find/input/limit = {type: json}", "actions/find/input/limit = {required: true}", "actions.find.input.limit: `type` is missing"),
    ("actions/find/input/filter/required = true", "actions/find/input/filter/type = json", "actions.find.input.filter.$ref: conflicts"),
    ("actions/find/input/limit/default = 1", "actions/find/input/limit/default = 0", "actions.find.input.limit.default"),
    ("actions/find/input/limit/enum = [10]", "actions/find/input/limit/enum = [10, ten]", "actions.find.input.limit.enum[1]"),
    ("actions/find/input/limit/max = 10", "actions/find/input/limit = {type: int, min: 2, max: 1}", "actions.find.input.limit.max"),
    ("actions/open/input/pin/pattern = '^[0-9]+$'", "actions/open/input/pin/pattern = '('", "actions.open.input.pin.pattern"),
    ("actions/find/output/$ref = '#/schemas/custom'", "actions/find/output/$ref = '#/schemas/other'", "actions.find.output.$ref: there is no schema"),
    ("actions/find/output/$ref = '#/schemas/filter'", "actions/find/output/$ref = 'other.yaml#/schemas/ticket'", "actions.find.output.$ref: must name a schema of this manifest"),
    ("actions/find/output =", "actions/find/output/id = {type: string}", "actions.find.output.id"),
    ("schemas/filter/additionalProperties = true", "schemas/filter/additionalProperties = 1", "schemas.filter.additionalProperties"),
    ("schemas/more = {defined_by: connection}", "schemas/custom/defined_by = tenant", "schemas.custom.defined_by"),
    ("schemas/custom/x-note = 1", "schemas/custom/properties = {}", "schemas.custom.properties"),
    // Errors and retries
    ("actions/reply/errors/busy/class = fatal", "actions/reply/errors/busy/class = transient", "actions.reply.errors.busy.class"),
    ("actions/reply/errors/busy/message = Busy", "actions/reply/errors/busy = {message: Busy}", "actions.reply.errors.busy: `class` is missing"),
    ("actions/reply/errors/4xx = {class: fatal}", "actions/reply/errors/a*b = {class: fatal}", "actions.reply.errors.a*b"),
    ("actions/reply/errors/timeouts = {class: fatal}", "actions/reply/errors/timeout = {class: fatal}", "actions.reply.errors.timeout: `timeout` is reserved"),
    ("actions/reply/errors/invalid = {class: fatal}", "actions/reply/errors/invalid_output = {class: fatal}", "actions.reply.errors.invalid_output"),
    ("actions/reply/errors/deployments.* = {class: fatal}", "actions/reply/errors/deployment.* = {class: fatal}", "actions.reply.errors.deployment.*"),
    ("actions/reply/errors/lfx.own = {class: fatal}", "actions/reply/errors/lf.own = {class: fatal}", "actions.reply.errors.lf.own"),
    ("actions/find/retry =", "actions/find/retry/attempts =", "actions.find.retry: `attempts` is missing"),
    ("actions/find/retry/attempts = 1", "actions/find/retry/attempts = 0", "actions.find.retry.attempts"),
    ("actions/find/retry/backoff = none", "actions/find/retry/backoff =", "actions.find.retry: `backoff` is missing"),
    ("actions/reply/retry/initial = 2", "actions/reply/retry/initial =", "actions.reply.retry: `initial` is missing"),
    ("actions/open/retry/max = 1m", "actions/open/retry/max =", "actions.open.retry: `max` is missing"),
    // Idempotency, effects and promises
    ("actions/reply/idempotency = inherent", "actions/reply/idempotency =", "actions.reply: `idempotency` is missing"),
    ("actions/reply/idempotency = none", "actions/reply/idempotency = maybe", "actions.reply.idempotency"),
    ("actions/open/idempotency_input = key", "actions/open/idempotency_input =", "actions.open: `idempotency_input` is missing"),
    ("actions/open/input/key/max = 64", "actions/open/input/key/required = false", "actions.open.idempotency_input"),
    ("actions/open/input/key/type = string", "actions/open/input/key/type = int", "actions.open.idempotency_input"),
    ("actions/open/idempotency = none; actions/open/idempotency_input =", "actions/open/idempotency = none", "actions.open.idempotency_input"),
    ("actions/find/effects = write; actions/find/idempotency = none", "actions/find/idempotency = none", "actions.find.idempotency: must be `inherent`"),
    ("actions/reply/effects = write", "actions/reply/effects =", "actions.reply: `effects` is missing"),
    ("actions/find/effects = read", "actions/find/effects = both", "actions.find.effects"),
    ("actions/reply/dry_run = delegate", "actions/reply/dry_run = true", "actions.reply.dry_run"),
    ("actions/open/dry_run =", "actions/find/dry_run = delegate", "actions.find.dry_run"),
    ("actions/find/deterministic = false", "actions/find/deterministic =", "actions.find: `deterministic` is missing"),
    ("actions/find/validated_output = false", "actions/find/validated_output =", "actions.find: `validated_output` is missing"),
    ("actions/reply/deterministic = true", "actions/reply/deterministic = 'true'", "actions.reply.deterministic: must be a boolean"),
    // Triggers
    ("triggers/opened/kind = poll", "triggers/opened/kind =", "triggers.opened: `kind` is missing"),
    ("triggers/changed/kind = external", "triggers/changed/kind = push", "triggers.changed.kind"),
    ("triggers/opened/binds = it", "triggers/opened/binds =", "triggers.opened: `binds` is missing"),
    ("triggers/opened/correlate_on =", "triggers/opened/correlate_on = []", "triggers.opened.correlate_on: is empty"),
    ("triggers/opened/correlate_on = [event]", "triggers/opened/correlate_on = [id, id]", "triggers.opened.correlate_on[1]"),
    ("triggers/opened/correlate_on = [rank]", "triggers/opened/correlate_on = [note]", "triggers.opened.correlate_on[0]"),
    ("triggers/opened/output/rank/type = bool", "triggers/opened/output/rank/type = json", "triggers.opened.correlate_on[1]"),
    ("triggers/opened/delivery_id = id", "triggers/opened/delivery_id =", "triggers.opened: `delivery_id` is missing"),
    ("triggers/changed/delivery_id = id", "triggers/changed/delivery_id = state", "triggers.changed.delivery_id"),
    ("triggers/opened/delivery_id = event", "triggers/opened/delivery_id = rank", "triggers.opened.delivery_id"),
    ("triggers/digest/output =", "triggers/digest/delivery_id = at", "triggers.digest.delivery_id"),
];

#[rustfmt::skip]
const OVERLAYS: &[(&str, &str, &str)] = &[
    ("overlay = 1", "overlay = 2", "overlay: format:"),
    ("x-note = 1", "version = 1", "version: format:"),
    ("connector = desk", "connector = other", "connector: target:"),
    ("connection = alice", "connection = bob", "connection: target:"),
    ("schemas = {}", "schemas/nowhere = {}", "schemas.nowhere: unknown-schema:"),
    ("schemas/custom = {}", "schemas/ticket = {}", "schemas.ticket: unknown-schema:"),
    ("schemas/custom/tier/sensitive = true", "schemas/custom/tier/type = integer", "schemas.custom.tier.type: invalid-field:"),
    ("schemas/custom/tier/default = 1", "schemas/custom/tier/default = one", "schemas.custom.tier.default: invalid-field:"),
    ("connection = alice", "connection =", ": missing-field: `connection`"),
];

fn problems(project: &Project, args: &str) -> Vec<String> {
    let output = project.lf(&format!("connector check --json {args}"));
    let line = |problem: &Value| {
        format!(
            "{}: {}",
            problem["key"].as_str().unwrap_or(""),
            problem["message"].as_str().unwrap()
        )
    };
    let problems: Vec<_> = output.json()["problems"].as_array().unwrap().iter().map(line).collect();
    output.exits(if problems.is_empty() { 0 } else { 2 });
    problems
}

fn run(table: &[(&str, &str, &str)], check: impl Fn(&str) -> Vec<String>) {
    for (good, bad, expected) in table {
        assert_eq!(check(good), [""; 0], "{good}");
        let found = check(bad);
        assert!(matches!(&*found, [only] if only.starts_with(expected)), "{bad}: {found:?}");
    }
}

#[test]
fn each_rule_of_a_manifest_passes_one_case_and_fails_another() {
    let project = Project::in_folder("bare");
    run(MANIFESTS, |edits| {
        project.write("m.json", &desk(edits).to_string());
        problems(&project, "m.json")
    });
}

#[test]
fn each_rule_of_an_overlay_does_too() {
    let project = Project::in_folder("bare");
    project.copy(&repository("tests/fixtures/desk/connector.yaml"), "m.yaml");
    let schemas = json!({"custom": {"tier": {"type": "int"}}});
    let overlay =
        json!({"overlay": 1, "connector": "desk", "connection": "alice", "schemas": schemas});
    run(OVERLAYS, |edits| {
        project.write("o.json", &edited(overlay.clone(), edits).to_string());
        problems(&project, "m.yaml --overlay o.json --connection alice")
    });
}

#[test]
fn a_project_reports_all_of_them_at_once_with_their_lines() {
    let keys = "command: [sh]\nconnector: ../../m.yaml";
    let project = Project::new().module("a", keys).module("b", keys);
    project.copy(&repository("tests/fixtures/desk/connector.yaml"), "m.yaml");
    assert_mentions(project.lf("check").exits(2).stderr, &["publishes the connector `desk` too"]);

    let text = project.read("m.yaml").replace("effects: read", "effects: raed");
    project.write("m.yaml", &(text.replace("1.2.0", "1.2") + "manifest: 1\n"));
    let said = project.lf("check").exits(2).stderr;
    assert_mentions(said, &["m.yaml:4: version", "did you mean `read`", "manifest: "]);
}
