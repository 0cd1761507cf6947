//! The checks of plugins. A plugin that is priced or has effects runs only if the user asks.

use lf_base::json::raw;
use lf_protocol::methods::{Fields, InvokePlugin, PluginOutput};
use lf_protocol::{Manifest, Plugin, PluginSpec};
use serde_json::{Value, json};

use crate::adapter::is_adapter;
use crate::client::{ModuleClient, refused};
use crate::report::{CheckError, CheckResult, ensure, fail, skip_if};
use crate::run::{Run, random_name};

const METHODS: [&str; 3] = ["manifest", "invokePlugin", "refreshCredential"];

pub async fn check(run: &mut Run<'_, '_>, client: &ModuleClient, manifest: &Manifest) {
    let Some(plugins) = manifest.plugins.as_ref().map(|package| &package.plugins) else { return };
    run.check("plugin-manifest", async { only_plugins(manifest) }).await;
    run.check("plugin-specs", async { specs(plugins) }).await;
    run.check("plugin-unknown", unknown(client)).await;
    run.check("plugin-required-args", required_args(client, plugins)).await;
    run.check("plugin-output", outputs(client, plugins, &run.plan.plugin_args)).await;
}

fn only_plugins(manifest: &Manifest) -> CheckResult {
    skip_if(is_adapter(manifest), "the module is an adapter too")?;
    let triggers = &manifest.supported_triggers;
    ensure(triggers.is_empty(), "`supportedTriggers: []`", raw(triggers))?;
    let is_usual = manifest.methods.iter().all(|method| METHODS.contains(&method.as_str()));
    let expected = format!("no methods but {}", METHODS.join(", "));
    ensure(is_usual, expected, raw(&manifest.methods))?;
    Ok("no triggers, and only a plugin's methods".into())
}

fn specs(plugins: &[Plugin]) -> CheckResult {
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

async fn unknown(client: &ModuleClient) -> CheckResult {
    match client.try_call(call(&random_name(), Fields::new())).await? {
        Ok(output) => fail("an error for a plugin that is not declared", raw(&output)),
        Err(error) => Ok(format!("refused with {}", error.code)),
    }
}

async fn required_args(client: &ModuleClient, plugins: &[Plugin]) -> CheckResult {
    let is_testable =
        |plugin: &&Plugin| is_harmless(&plugin.spec) && !plugin.spec.required_args.is_empty();
    let mut names = Vec::new();
    for Plugin { name, spec } in plugins.iter().filter(is_testable) {
        if let Ok(output) = client.try_call(call(name, Fields::new())).await? {
            let args = spec.required_args.join("`, `");
            return fail(format_args!("an error for `{name}` without `{args}`"), raw(&output));
        }
        names.push(name.as_str());
    }
    skip_if(names.is_empty(), "no plugin that is free of cost and effects requires any")?;
    Ok(format!("refused without them: {}", names.join(", ")))
}

async fn outputs(client: &ModuleClient, plugins: &[Plugin], given: &Fields) -> CheckResult {
    let names = Vec::from_iter(plugins.iter().map(|plugin| &plugin.name));
    for name in given.keys() {
        let expected = format_args!("a plugin `{name}` (--plugin-args)");
        ensure(names.contains(&name), expected, raw(&names))?;
    }
    skip_if(plugins.is_empty(), "the package has no plugin")?;
    let (mut ran, mut left) = (Vec::new(), Vec::new());
    for Plugin { name, spec } in plugins {
        let given = given.get(name).and_then(Value::as_object).cloned();
        let is_guess = given.is_none();
        let Some(config) = given.or_else(|| guess(spec)) else {
            left.push(name.as_str());
            continue;
        };
        let with_clause = |error: CheckError| error.with_clause(&format!("for `{name}`"));
        match client.try_call(call(name, config)).await.map_err(with_clause)? {
            Ok(output) => {
                as_declared(spec, &output).map_err(with_clause)?;
                ran.push(name.as_str());
            }
            // The plugin may be right to refuse guessed arguments.
            Err(_) if is_guess => left.push(name.as_str()),
            Err(error) => return Err(with_clause(refused("invokePlugin", &error))),
        }
    }
    let advice = format!("give --plugin-args for {}", left.join(", "));
    skip_if(ran.is_empty(), &advice)?;
    let ran = ran.join(", ");
    Ok(if left.is_empty() { format!("ran {ran}") } else { format!("ran {ran}; {advice}") })
}

fn as_declared(spec: &PluginSpec, output: &PluginOutput) -> CheckResult<()> {
    let declared = spec.output.as_ref().filter(|output| output["kind"] == "value");
    let Some(declared) = declared else { return Ok(()) };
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
    let is_none = |effect: &Value| effect.as_array().is_some_and(Vec::is_empty) || *effect == false;
    let are_none = |all: &Value| all.as_object().is_some_and(|map| map.values().all(is_none));
    !spec.priced && spec.effects.as_ref().is_none_or(are_none)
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
