//! A package of plugins. One that is priced or declares effects runs only if the user asks.

use lf_protocol::methods::{Fields, InvokePlugin, PluginOutput};
use lf_protocol::{Manifest, Plugin, PluginSpec};
use serde_json::{Value, json};

use super::report::{Checked, Miss, ensure};
use super::wire::{Wire, raw, refused};
use super::{Run, made_up};

const METHODS: [&str; 3] = ["manifest", "invokePlugin", "refreshCredential"];

pub async fn check(run: &mut Run<'_, '_>, wire: &Wire, manifest: &Manifest, plugins: &[Plugin]) {
    let given = &run.plan.plugin_args;
    run.check("plugin-manifest", async { only_plugins(manifest) }).await;
    run.check("plugin-specs", async { specs(plugins) }).await;
    run.check("plugin-unknown", unknown(wire)).await;
    run.check("plugin-required-args", required_args(wire, plugins)).await;
    run.check("plugin-output", outputs(wire, plugins, given)).await;
}

fn only_plugins(manifest: &Manifest) -> Checked {
    if super::is_adapter(manifest) {
        return Err(Miss::skip("the module is an adapter too"));
    }
    let triggers = &manifest.supported_triggers;
    ensure(triggers.is_empty(), "`supportedTriggers: []`", raw(triggers))?;
    let is_usual = manifest.methods.iter().all(|it| METHODS.contains(&it.as_str()));
    ensure(
        is_usual,
        format_args!("no methods but {}", METHODS.join(", ")),
        raw(&manifest.methods),
    )?;
    Ok("no triggers, and only a plugin's methods".into())
}

fn specs(plugins: &[Plugin]) -> Checked {
    for Plugin { name, spec } in plugins {
        for arg in spec.required_args.iter().chain(spec.arg_types.keys()) {
            let expected = format_args!("`{arg}` among the `args` of `{name}`");
            ensure(spec.args.contains(arg), expected, raw(&spec.args))?;
        }
    }
    Ok("every typed or required argument is among `args`".into())
}

fn call(name: &str, config: Fields) -> InvokePlugin {
    InvokePlugin { name: name.into(), config, ..Default::default() }
}

async fn unknown(wire: &Wire) -> Checked {
    match wire.attempt(call(&made_up(), Fields::new())).await? {
        Ok(output) => Err(Miss::fail("an error for a plugin that is not declared", raw(&output))),
        Err(error) => Ok(format!("refused with {}", error.code)),
    }
}

async fn required_args(wire: &Wire, plugins: &[Plugin]) -> Checked {
    let fit = |it: &&Plugin| is_harmless(&it.spec) && !it.spec.required_args.is_empty();
    let mut names = Vec::new();
    for Plugin { name, spec } in plugins.iter().filter(fit) {
        if let Ok(output) = wire.attempt(call(name, Fields::new())).await? {
            let args = spec.required_args.join("`, `");
            return Err(Miss::fail(
                format_args!("an error for `{name}` without `{args}`"),
                raw(&output),
            ));
        }
        names.push(name.as_str());
    }
    match names.is_empty() {
        true => Err(Miss::skip("no plugin that is free of cost and effects requires any")),
        false => Ok(format!("refused without them: {}", names.join(", "))),
    }
}

async fn outputs(wire: &Wire, plugins: &[Plugin], given: &Fields) -> Checked {
    if let Some(name) = given.keys().find(|&name| plugins.iter().all(|it| it.name != *name)) {
        let names: Vec<_> = plugins.iter().map(|it| &it.name).collect();
        return Err(Miss::fail(format_args!("a plugin `{name}` (--plugin-args)"), raw(&names)));
    }
    let (mut ran, mut left) = (Vec::new(), Vec::new());
    for Plugin { name, spec } in plugins {
        let given = given.get(name).and_then(Value::as_object).cloned();
        let is_guess = given.is_none();
        let Some(config) = given.or_else(|| guess(spec)) else {
            left.push(name.as_str());
            continue;
        };
        let about = |miss: Miss| miss.about(&format!("for `{name}`"));
        match wire.attempt(call(name, config)).await.map_err(about)? {
            Ok(output) => {
                as_declared(spec, &output).map_err(about)?;
                ran.push(name.as_str());
            }
            // It may be right to refuse what was made up.
            Err(_) if is_guess => left.push(name.as_str()),
            Err(error) => return Err(about(refused("invokePlugin", &error))),
        }
    }
    let advice = format!("give --plugin-args for {}", left.join(", "));
    match (ran.join(", "), left.is_empty()) {
        (ran, true) if ran.is_empty() => Err(Miss::skip("the package has no plugin")),
        (ran, false) if ran.is_empty() => Err(Miss::skip(advice)),
        (ran, true) => Ok(format!("ran {ran}")),
        (ran, false) => Ok(format!("ran {ran}; {advice}")),
    }
}

fn as_declared(spec: &PluginSpec, output: &PluginOutput) -> Checked<()> {
    let Some(declared) = spec.output.as_ref().filter(|it| it["kind"] == "value") else {
        return Ok(());
    };
    let value = output.data.get("value").cloned().or(output.text.clone().map(Value::String));
    let (holds, expected) = match (declared["type"].as_str(), value) {
        (Some("file"), _) => (output.files.contains_key("value"), "a file at `files.value`"),
        (_, None | Some(Value::Null)) => return Ok(()),
        (Some("text"), Some(value)) => (value.is_string(), "text as its value"),
        (Some("number"), Some(value)) => (value.is_number(), "a number at `data.value`"),
        (Some("boolean"), Some(value)) => (value.is_boolean(), "a boolean at `data.value`"),
        _ => return Ok(()),
    };
    ensure(holds, expected, raw(output))
}

fn is_harmless(spec: &PluginSpec) -> bool {
    let is_none = |it: &Value| it.as_array().is_some_and(Vec::is_empty) || *it == false;
    let effects = spec.effects.as_ref();
    !spec.priced
        && effects.is_none_or(|it| it.as_object().is_some_and(|it| it.values().all(is_none)))
}

/// The required arguments, if the plugin is harmless and they are all of plain types.
fn guess(spec: &PluginSpec) -> Option<Fields> {
    let arg = |name: &String| {
        let value = match spec.arg_types.get(name)?.as_str()? {
            "text" => json!("lf conformance"),
            "number" => json!(1),
            "boolean" => json!(false),
            _ => return None,
        };
        Some((name.clone(), value))
    };
    is_harmless(spec).then(|| spec.required_args.iter().map(arg).collect())?
}
