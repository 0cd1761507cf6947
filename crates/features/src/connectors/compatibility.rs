//! What a later version of a connector breaks. Free of I/O.

use std::collections::BTreeSet;

use indexmap::IndexMap;
use lf_api::actions::ErrorClass;
use lf_api::catalog::Effects;
use lf_config::schema::{Comparison, Fields, Issue};
use lf_config::{Action, Connector, Trigger};

type Scopes = BTreeSet<String>;

/// Every change that needs a new major version.
pub fn breaks(old: &Connector, new: &Connector) -> Vec<Issue> {
    let connections: [Fields; 2] = [old, new].map(|connector| {
        let fields = connector.connection.iter();
        fields.map(|(name, declared)| (name.clone(), declared.field.clone())).collect()
    });
    let mut diff = Comparison::new(old.scope(None), new.scope(None));
    let keys = [("connector", old.name != new.name), ("auth.type", old.auth != new.auth)];
    report_changes(&mut diff, "", &keys);
    report_new_scopes(&mut diff, "auth", &new.scopes, &old.scopes);

    diff.input("connection".into(), &connections[0], &connections[1]);
    for (name, field) in &old.connection {
        let Some(later) = new.connection.get(name) else { continue };
        let keys = [("source", field.source != later.source), ("in", field.part != later.part)];
        report_changes(&mut diff, &format!("connection.{name}."), &keys);
    }
    for (path, action, later) in common(&mut diff, "actions", &old.actions, &new.actions) {
        report_new_scopes(&mut diff, &path, &later.scopes, &(&old.scopes | &action.scopes));
        compare_actions(&mut diff, &path, action, later);
    }
    for (path, trigger, later) in common(&mut diff, "triggers", &old.triggers, &new.triggers) {
        report_new_scopes(&mut diff, &path, &later.scopes, &(&old.scopes | &trigger.scopes));
        compare_triggers(&mut diff, &path, trigger, later);
    }
    diff.breaks
}

fn compare_actions<'a>(diff: &mut Comparison<'a>, path: &str, old: &'a Action, new: &'a Action) {
    diff.input(format!("{path}.input"), &old.input, &new.input);
    diff.output(format!("{path}.output"), old.output.as_ref(), new.output.as_ref());

    // Each key stands for the codes that it is the best match of, in either version.
    for key in BTreeSet::from_iter(old.errors.keys().chain(new.errors.keys())) {
        let (rank_before, before) = recoverability(old, key);
        let (rank_after, after) = recoverability(new, key);
        if rank_after < rank_before {
            let problem = format!("is less recoverable: it was {before}, and is {after}");
            diff.report(format_args!("{path}.errors.{key}"), problem);
        }
    }
    let is_read = |action: &Action| action.effects == Effects::Read;
    let promises = [
        ("effects", is_read(old) && !is_read(new)),
        ("idempotency", new.idempotency < old.idempotency),
        ("dry_run", old.delegates_dry_run && !new.delegates_dry_run && !is_read(new)),
        ("deterministic", old.deterministic && !new.deterministic),
        ("validated_output", old.validated_output && !new.validated_output),
    ];
    for (key, _) in promises.into_iter().filter(|(_, is_weaker)| *is_weaker) {
        diff.report(format_args!("{path}.{key}"), "is a weaker promise");
    }
    let inputs = old.idempotency_input.as_ref().zip(new.idempotency_input.as_ref());
    let has_moved = inputs.is_some_and(|(old, new)| old != new);
    report_changes(diff, &format!("{path}."), &[("idempotency_input", has_moved)]);
}

fn compare_triggers<'a>(diff: &mut Comparison<'a>, path: &str, old: &'a Trigger, new: &'a Trigger) {
    diff.input(format!("{path}.input"), &old.input, &new.input);
    diff.output(format!("{path}.output"), old.output.as_ref(), new.output.as_ref());
    let keys = [
        ("kind", old.kind != new.kind),
        ("binds", old.binds != new.binds),
        ("delivery_id", old.delivery_id != new.delivery_id),
    ];
    report_changes(diff, &format!("{path}."), &keys);
    for field in old.correlate_on.iter().filter(|field| !new.correlate_on.contains(field)) {
        diff.report(format_args!("{path}.correlate_on"), format_args!("no longer has `{field}`"));
    }
}

/// Ranks and names an error's class. A fatal error can be handled, but an unknown outcome cannot.
fn recoverability(action: &Action, code: &str) -> (u8, &'static str) {
    match action.error(code).map_or(ErrorClass::Unknown, |error| error.class) {
        ErrorClass::Unknown => (0, "unknown"),
        ErrorClass::Fatal => (1, "fatal"),
        ErrorClass::Retryable => (2, "retryable"),
    }
}

/// The declarations that both versions have, with their paths. Removed ones are reported.
fn common<'a, T>(
    diff: &mut Comparison<'_>,
    section: &str,
    old: &'a IndexMap<String, T>,
    new: &'a IndexMap<String, T>,
) -> Vec<(String, &'a T, &'a T)> {
    let mut common = Vec::new();
    for (name, declared) in old {
        match new.get(name) {
            Some(later) => common.push((format!("{section}.{name}"), declared, later)),
            None => diff.report(format_args!("{section}.{name}"), "was removed"),
        }
    }
    common
}

fn report_new_scopes(diff: &mut Comparison<'_>, path: &str, needed: &Scopes, before: &Scopes) {
    for scope in needed.difference(before) {
        let problem = format!("now needs `{scope}`, which a connection may lack");
        diff.report(format_args!("{path}.scopes"), problem);
    }
}

fn report_changes(diff: &mut Comparison<'_>, prefix: &str, keys: &[(&str, bool)]) {
    for (key, _) in keys.iter().filter(|(_, has_changed)| *has_changed) {
        diff.report(format_args!("{prefix}{key}"), "has changed");
    }
}
