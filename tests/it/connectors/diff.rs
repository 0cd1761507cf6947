//! `lf connector diff`

use super::desk;
use crate::harness::{Project, assert_mentions};

/// Compatible edits, edits with one breaking change, and how the report of that change starts.
#[rustfmt::skip]
const CHANGES: &[(&str, &str, &str)] = &[
    ("triggers/t = {kind: schedule, binds: t}", "triggers/digest =", "triggers.digest: was removed"),
    ("actions/find/retry =", "actions/reply =", "actions.reply: was removed"),
    ("connection/site/prompt = Where", "connection/region =", "connection.region: was removed"),
    ("auth/scopes = []", "auth/type = bearer", "auth.type"),
    ("actions/find/scopes = [basic]", "actions/find/scopes = [more]", "actions.find.scopes"),
    // Inputs may accept more.
    ("actions/find/input/page = {type: int}", "actions/find/input/page = {type: int, required: true}", "actions.find.input.page: is a new required"),
    ("triggers/changed/input/queue/required = false", "actions/find/input/limit/required = true", "actions.find.input.limit: has become required"),
    ("actions/find/input/limit/description = How many", "actions/find/input/limit/type = number", "actions.find.input.limit: has changed type"),
    ("actions/find/input/limit/default = 10.0", "actions/find/input/limit/default = 20", "actions.find.input.limit: has another `default`"),
    ("actions/find/input/limit/min = 0", "actions/find/input/limit/min = 2", "actions.find.input.limit: accepts fewer"),
    ("actions/open/input/priority/enum = [low, mid, high]", "actions/open/input/priority/enum = [low]", "actions.open.input.priority: accepts fewer"),
    ("actions/open/input/priority/pattern = '^[a-z]+$'", "actions/open/input/pin/pattern = '^[0-9]+$'", "actions.open.input.pin: accepts fewer"),
    ("schemas/filter/properties/text/max = 30", "schemas/filter/properties/text/max = 10", "actions.find.input.filter.text: accepts fewer"),
    ("schemas/filter/additionalProperties = true", "schemas/filter/properties/any =", "actions.find.input.filter.any: was removed"),
    // Outputs may promise more.
    ("actions/open/output/due/required = true", "actions/open/output/id/required = false", "actions.open.output.id: has become optional"),
    ("actions/open/output/url = {type: string, required: true}", "actions/open/output/due =", "actions.open.output.due: was removed"),
    ("actions/reply/output = {id: {type: int}}", "actions/open/output =", "actions.open.output: was removed"),
    ("schemas/ticket/properties/state/enum = [open]", "schemas/ticket/properties/state/enum = [open, shut, lost]", "actions.find.output.state: may give more"),
    ("schemas/ticket/properties/id/min = 1", "schemas/ticket/properties/url = {type: string}", "actions.find.output.url: is new"),
    ("schemas/ticket/properties/replies/max = 9", "schemas/ticket/additionalProperties = true", "actions.find.output: may now hold"),
    ("triggers/opened/output/note/required = true", "triggers/opened/output/tags/type = 'list[int]'", "triggers.opened.output.tags: has changed type"),
    ("actions/open/output/id/sensitive = true", "actions/open/output/receipt/sensitive = false", "actions.open.output.receipt"),
    // Schemas are compared by their fields, whatever their names, and even if they are recursive.
    ("schemas/f = {properties: {text: {type: string}, any: {type: 'list[f]'}}}; schemas/filter/properties/any/type = 'list[f]'",
     "schemas/f = {properties: {text: {type: bool}, any: {type: 'list[f]'}}}; schemas/filter/properties/any/type = 'list[f]'",
     "actions.find.input.filter.any[].text: has changed type"),
    // Errors, by what covers each code
    ("actions/reply/errors/gone = {class: fatal}", "actions/reply/errors/busy/class = fatal", "actions.reply.errors.busy: is less recoverable"),
    ("actions/open/errors/quota.daily =", "actions/open/errors/503 =", "actions.open.errors.503: is less recoverable"),
    ("actions/reply/errors/unsure/class = retryable", "actions/open/errors/quota.hourly = {class: fatal}", "actions.open.errors.quota.hourly"),
    // Promises
    ("actions/reply/idempotency = inherent", "actions/open/idempotency = none; actions/open/idempotency_input =", "actions.open.idempotency"),
    ("actions/reply/effects = read; actions/reply/idempotency = inherent", "actions/find/effects = write", "actions.find.effects"),
    ("actions/reply/dry_run = delegate", "actions/open/dry_run =", "actions.open.dry_run"),
    ("actions/open/deterministic = true", "actions/find/deterministic = false", "actions.find.deterministic"),
    ("actions/open/validated_output = true", "actions/find/validated_output = false", "actions.find.validated_output"),
    ("triggers/opened/correlate_on = [rank, id, event]", "triggers/opened/correlate_on = [id]", "triggers.opened.correlate_on"),
    ("triggers/opened/sample = {}", "triggers/opened/kind = poll", "triggers.opened.kind"),
    ("triggers/digest/input = {cron: {type: string}}", "triggers/opened/delivery_id = id", "triggers.opened.delivery_id"),
];

#[test]
fn each_kind_of_break_is_told_from_a_compatible_change() {
    let project = Project::in_folder("bare");
    project.write("old.json", &desk("").to_string());
    let diff = |edits: &str, status| {
        project.write("new.json", &desk(&format!("version = 1.3.0; {edits}")).to_string());
        let output = project.lf("connector diff old.json new.json");
        assert_eq!(output.status.code(), Some(status), "{edits}: {output:?}");
        output.stdout
    };
    for (compatible, breaking, expected) in CHANGES {
        assert_eq!(diff(compatible, 0), "");
        let breaks = diff(breaking, 1);
        assert!(breaks.starts_with(expected), "{breaking}: {breaks}");
    }
    assert_eq!(diff("actions/reply = ; triggers/digest = ; version = 2.0.0", 0).lines().count(), 2);
    assert_mentions(
        project.lf("connector diff old.json none.json").exits(2).stderr,
        &["none.json"],
    );
}
