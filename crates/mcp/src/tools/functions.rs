//! Plugins and actions, which an agent runs in the same way.

use lf_api::actions::ActionStatus;
use lf_api::catalog::{Catalog, CatalogAction, CatalogPlugin, Effects, Idempotency};
use lf_base::json;
use lf_generate::JsonSchemas;
use lf_protocol::PluginSpec;
use lf_protocol::methods::{InvokePlugin, Method};
use rmcp::model::{JsonObject, Tool};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::definition::{Effect, tool};
use super::scope::{Permission, Scope, unknown};
use crate::backend::Target;
use crate::failure::{Failure, Result};

/// Past either bound, no function has a tool of its own.
const MAX_OWN_TOOLS: usize = 20;
const MAX_OWN_TOOLS_BYTES: usize = 24 * 1024;
/// Model APIs take no longer name.
const MAX_TOOL_NAME: usize = 64;

pub struct Function<'a> {
    catalog: &'a Catalog,
    kind: Kind<'a>,
}

enum Kind<'a> {
    Plugin(&'a CatalogPlugin),
    Action(&'a CatalogAction),
}

impl<'a> Function<'a> {
    /// Those that `permission` allows.
    pub fn all(catalog: &'a Catalog, permission: Permission) -> Vec<Self> {
        let plugins = catalog.plugins.iter().map(Kind::Plugin);
        let kinds = plugins.chain(catalog.actions.iter().map(Kind::Action));
        let is_allowed = |function: &Self| match permission {
            Permission::ReadRecords => false,
            Permission::Read => function.is_read_only(),
            Permission::Write => true,
        };
        kinds.map(|kind| Self { catalog, kind }).filter(is_allowed).collect()
    }

    pub fn name(&self) -> &'a str {
        match self.kind {
            Kind::Plugin(plugin) => &plugin.name,
            Kind::Action(action) => &action.name,
        }
    }

    pub fn kind(&self) -> &'static str {
        match self.kind {
            Kind::Plugin(_) => "plugin",
            Kind::Action(_) => "action",
        }
    }

    pub fn description(&self) -> Option<&'a str> {
        match self.kind {
            Kind::Plugin(plugin) => plugin.spec.description.as_deref(),
            Kind::Action(_) => None,
        }
    }

    pub fn is_read_only(&self) -> bool {
        self.effect() == Effect::Read
    }

    /// A plugin's own schema says more than the model of its types, such as bounds and defaults.
    pub fn input_schema(&self) -> Option<JsonObject> {
        let own = match self.kind {
            Kind::Plugin(plugin) => plugin.spec.input_schema.as_ref().filter(|own| fits_tool(own)),
            Kind::Action(_) => None,
        };
        let modelled = || JsonSchemas::new(self.catalog).input(self.name());
        own.and_then(Value::as_object).cloned().or_else(modelled)
    }

    /// The fixed tool that runs it.
    pub fn runner(&self) -> &'static str {
        if self.is_read_only() { "run_read" } else { "run" }
    }

    pub fn is_priced(&self) -> bool {
        matches!(self.kind, Kind::Plugin(plugin) if plugin.spec.priced)
    }

    pub fn is_keyed(&self) -> bool {
        matches!(self.kind, Kind::Action(action) if action.idempotency == Idempotency::Keyed)
    }

    /// A keyed action gets a new key for each call that brings none, so it is not idempotent.
    fn effect(&self) -> Effect {
        match self.kind {
            Kind::Plugin(plugin) if only_reads(&plugin.spec) => Effect::Read,
            Kind::Plugin(_) => Effect::Write,
            Kind::Action(action) => match (action.effects, action.idempotency) {
                (Effects::Read, _) => Effect::Read,
                (Effects::Write, Idempotency::Inherent) => Effect::IdempotentWrite,
                (Effects::Write, Idempotency::Keyed | Idempotency::None) => Effect::Write,
            },
        }
    }

    fn tool_name(&self) -> String {
        let name = match self.kind {
            Kind::Plugin(plugin) => &plugin.name,
            Kind::Action(CatalogAction { name, .. }) => {
                name.split_once('.').map_or(&**name, |(_, short)| short)
            }
        };
        tool_name(&self.catalog.module, name)
    }

    async fn run(
        &self,
        scope: &Scope,
        target: Target<'_>,
        input: JsonObject,
        key: Option<String>,
    ) -> Result<Box<RawValue>> {
        if key.is_some() && !self.is_keyed() {
            let why = "takes no `idempotencyKey`, so a second call would run it again";
            return Err(Failure::bad_request(format!("`{}` {why}", self.name())));
        }
        let failed = if self.is_read_only() { Failure::harmless } else { Failure::of_write };
        if matches!(self.kind, Kind::Plugin(_)) {
            let params = json::raw(&json!({ "name": self.name(), "config": input }));
            return scope.backend.call(target, InvokePlugin::NAME, &params).await.map_err(failed);
        }
        let run = scope.backend.run_action(target, self.name(), json::raw(&input), key.clone());
        let mut outcome = run.await.map_err(failed)?;
        if outcome.status == ActionStatus::Success {
            return Ok(outcome.output.unwrap_or_else(|| json::object([])));
        }
        outcome.idempotency_key = outcome.idempotency_key.or(key);
        Err(Failure::of_action(outcome, self.is_read_only()))
    }
}

/// Whether a plugin says what it reads, declares no other effect, and is free.
fn only_reads(spec: &PluginSpec) -> bool {
    let is_none = |value: &Value| *value == false || value.as_array().is_some_and(Vec::is_empty);
    let effects = spec.effects.as_ref().and_then(Value::as_object);
    !spec.priced
        && effects.is_some_and(|effects| {
            effects.contains_key("reads")
                && effects.iter().all(|(key, value)| key == "reads" || is_none(value))
        })
}

/// A client refuses a whole list of tools if one schema does not have this shape.
fn fits_tool(schema: &Value) -> bool {
    let are_schemas = |all: &JsonObject| all.values().all(Value::is_object);
    schema["type"] == "object"
        && schema.get("$schema").is_none_or(Value::is_string)
        && schema.get("properties").is_none_or(|all| all.as_object().is_some_and(are_schemas))
        && schema.get("required").is_none_or(|names| Vec::<String>::deserialize(names).is_ok())
}

fn tool_name(module: &str, name: &str) -> String {
    let is_odd = |letter: char| !letter.is_ascii_alphanumeric() && letter != '-';
    format!("{module}__{name}").replace(is_odd, "_")
}

/// The one function whose own tool has this name.
fn owner<'a, 'b>(functions: &'a [Function<'b>], name: &str) -> Option<&'a Function<'b>> {
    let mut named = functions.iter().filter(|function| function.tool_name() == name);
    named.next().filter(|_| named.next().is_none() && name.len() <= MAX_TOOL_NAME)
}

pub fn own_tools(scope: &Scope, functions: &[Function<'_>]) -> Vec<Tool> {
    if functions.len() > MAX_OWN_TOOLS {
        return Vec::new();
    }
    let define = |function: &Function<'_>| {
        let (name, module) = (function.tool_name(), &function.catalog.module);
        owner(functions, &name)?;
        let mut text =
            format!("Runs the {} `{}` of module `{module}`.", function.kind(), function.name());
        text.extend(function.is_priced().then_some(" It may cost money."));
        text.extend(function.description().map(|description| format!(" {description}")));
        let schema = function.input_schema()?;
        let masked = scope.backend.mask(json::raw(&(text, schema)));
        let (text, schema) = serde_json::from_str(masked.get()).ok()?;
        Some(tool(name, text, schema, function.effect()))
    };
    let tools = Vec::from_iter(functions.iter().filter_map(define));
    if json::raw(&tools).get().len() > MAX_OWN_TOOLS_BYTES { Vec::new() } else { tools }
}

/// Returns `None` if no function has this tool. It need not be listed now, since a client may hold
/// an older list.
pub async fn call_own_tool(
    scope: &Scope,
    name: &str,
    input: JsonObject,
) -> Option<Result<Box<RawValue>>> {
    let mut outlines = Vec::new();
    for module in scope.modules.iter().filter(|module| name.starts_with(&tool_name(module, ""))) {
        match scope.outline(Target { module, using: None }).await {
            Ok(outline) => outlines.push(outline),
            Err(failure) => return Some(Err(failure)),
        }
    }
    let functions = Vec::from_iter(
        outlines.iter().flat_map(|own| Function::all(&own.catalog, scope.permission)),
    );
    let function = owner(&functions, name)?;
    let target = Target { module: &function.catalog.module, using: None };
    Some(function.run(scope, target, input, None).await)
}

/// Runs a plugin or an action that only reads. Find it with `search`, and get the schema of its
/// input with `describe`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RunRead {
    module: String,
    /// The plugin or the action.
    name: String,
    #[serde(default)]
    input: JsonObject,
    /// The connection to act as, if not the default.
    using: Option<String>,
    /// The byte to continue from, after an answer that was cut.
    #[serde(rename = "offset")]
    _offset: Option<usize>,
}

impl RunRead {
    pub async fn call(self, scope: &Scope) -> Result<Box<RawValue>> {
        let Self { module, name, input, using, .. } = self;
        let run = Run { module, name, input, using, idempotency_key: None };
        run.call_as(scope, Permission::Read).await
    }
}

/// Runs a plugin or an action that may change things or cost money. Find it with `search`, and get
/// the schema of its input with `describe`.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Run {
    module: String,
    /// The plugin or the action.
    name: String,
    #[serde(default)]
    input: JsonObject,
    /// The connection to act as, if not the default.
    using: Option<String>,
    /// For an action that is `keyed`: calls with the same key take effect once.
    idempotency_key: Option<String>,
}

impl Run {
    pub async fn call(self, scope: &Scope) -> Result<Box<RawValue>> {
        self.call_as(scope, Permission::Write).await
    }

    async fn call_as(self, scope: &Scope, permission: Permission) -> Result<Box<RawValue>> {
        let target = scope.target(&self.module, &self.using)?;
        let outline = scope.outline(target).await?;
        let functions = Function::all(&outline.catalog, scope.permission);
        let Some(function) = functions.iter().find(|function| function.name() == self.name) else {
            let known = Vec::from_iter(functions.iter().map(Function::name));
            let noun = match scope.permission {
                Permission::Write => "plugin or action",
                _ => "read-only plugin or action",
            };
            return Err(unknown(noun, &self.name, &known));
        };
        if permission < Permission::Write && !function.is_read_only() {
            return Err(Failure::bad_request(format!("`{}` may write; use `run`", self.name)));
        }
        function.run(scope, target, self.input, self.idempotency_key).await
    }
}
