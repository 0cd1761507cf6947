//! The few methods whose params the host looks into, to refuse the call or to complete it.

use futures_util::future::BoxFuture;
use lf_base::json::{self, Object};
use lf_base::suggest::hint;
use lf_protocol::methods::{FieldKind, TypeDescriptor};
use lf_protocol::{CallError, Manifest, Plugin, Request, code};
use serde_json::value::RawValue;

use super::call::Call;
use super::files::{Linker, is_file, may_hold_file};
use crate::dispatch::{self, bad_request, refusal};
use crate::modules::Instance;

pub type Described = Result<Option<TypeDescriptor>, CallError>;

/// Describes a record type of the module that `call` goes to. This may take calls of its own, so
/// the top of the call path implements it.
pub trait TypeLookup: Sync {
    fn record_type<'a>(&'a self, call: &'a Call, name: &'a str) -> BoxFuture<'a, Described>;
}

pub fn need_inspection(request: &Request<'_>) -> bool {
    match &*request.method {
        "deleteRecord" | "invokePlugin" => true,
        "createRecord" | "updateRecord" => may_hold_file(request.params.get()),
        _ => false,
    }
}

/// A module does not verify a request that comes with `replayed`, so only the host may send it.
/// Some parsers ignore the case of a key, or take the first of two, so any such key is refused.
pub fn refuse_replayed(request: &Request<'_>) -> Result<(), CallError> {
    let params = serde_json::from_str::<Object>(request.params.get());
    let params = params.map_err(|error| bad_request(format!("checkInbound: params: {error}")))?;
    if params.iter().any(|(key, _)| key.eq_ignore_ascii_case("replayed")) {
        return Err(bad_request(
            "checkInbound: replayed: only the host sets it; use `lf webhooks replay`",
        ));
    }
    Ok(())
}

pub struct Inspector<'a> {
    pub call: &'a Call,
    pub instance: &'a Instance,
    pub linker: Linker<'a>,
    pub types: &'a dyn TypeLookup,
}

impl Inspector<'_> {
    /// Returns the params to send instead, if they have changed.
    pub async fn inspect(self, request: &Request<'_>) -> Result<Option<Box<RawValue>>, CallError> {
        dispatch::check_request(self.instance, request)?;
        let mut params =
            serde_json::from_str::<Object>(request.params.get()).map_err(bad_request)?;
        let is_changed = match &*request.method {
            "invokePlugin" => self.complete_plugin_call(&mut params).await,
            "deleteRecord" => self.check_deletable(&params).await.map(|()| false),
            _ => self.complete_write(&mut params).await,
        }?;
        Ok(is_changed.then(|| json::raw(&params)))
    }

    async fn complete_plugin_call(&self, params: &mut Object) -> Result<bool, CallError> {
        let name = params.text("name").unwrap_or_default();
        let plugin = find_plugin(&self.instance.manifest, &name)?;
        let mut config = params.object("config").unwrap_or_default();
        check_arguments(plugin, &config)?;
        let files = plugin.spec.arg_types.iter().filter(|(_, kind)| *kind == "file");
        let files: Vec<_> = files.map(|(argument, _)| argument.as_str()).collect();
        let has_files = self.linker.link_keys(&mut config, &files).await?;
        if has_files {
            params.set("config", json::raw(&config));
        }
        params.set("name", json::raw(&plugin.name));
        Ok(has_files || plugin.name != name)
    }

    async fn check_deletable(&self, params: &Object) -> Result<(), CallError> {
        let name = params.text("recordType").unwrap_or_default();
        if self.types.record_type(self.call, &name).await?.is_some_and(|found| found.deletable) {
            return Ok(());
        }
        let (module, name) = (self.call.module.name(), &name[..name.floor_char_boundary(100)]);
        let message = format!(
            "module `{module}` does not describe `{name}` as `deletable`; see `lf catalog {module}`"
        );
        Err(refusal(code::DELETE_NOT_DECLARED, message))
    }

    async fn complete_write(&self, params: &mut Object) -> Result<bool, CallError> {
        let mut fields = params.object("fields").unwrap_or_default();
        let mut is_changed = false;
        if fields.iter().any(|(_, value)| may_hold_file(value.get())) {
            let name = params.text("recordType").unwrap_or_default();
            let described = self.types.record_type(self.call, &name).await?.unwrap_or_default();
            let files = described.fields.iter().filter(|field| field.kind == FieldKind::File);
            let names: Vec<_> = files.map(|field| field.display_name.as_str()).collect();
            is_changed = self.linker.link_keys(&mut fields, &names).await?;
        }
        if is_changed {
            params.set("fields", json::raw(&fields));
        }
        Ok(self.linker.link_resources(params).await? || is_changed)
    }
}

/// The plugin called `name`, as declared or in camel case.
fn find_plugin<'a>(manifest: &'a Manifest, name: &str) -> Result<&'a Plugin, CallError> {
    let plugins = || manifest.plugins.iter().flat_map(|package| &package.plugins);
    let found = plugins().find(|plugin| plugin.name == name);
    found.or_else(|| plugins().find(|plugin| plugin.camel_name() == name)).ok_or_else(|| {
        let names: Vec<_> = plugins().map(|plugin| &*plugin.name).collect();
        let name = &name[..name.floor_char_boundary(100)];
        let hint = hint(name, &names);
        bad_request(format!("invokePlugin: name: there is no plugin `{name}`; {hint}"))
    })
}

/// Arguments that the spec does not name pass, as do those of a type that `lf` does not know.
fn check_arguments(Plugin { spec, .. }: &Plugin, config: &Object) -> Result<(), CallError> {
    let given = |argument: &str| config.get(argument).filter(|value| value.get() != "null");
    if let Some(missing) = spec.required_args.iter().find(|argument| given(argument).is_none()) {
        let message = format!("invokePlugin: config.{missing}: missing; the plugin requires it");
        return Err(bad_request(message));
    }
    for (argument, kind) in &spec.arg_types {
        let Some((value, kind)) = given(argument).zip(kind.as_str()) else { continue };
        let first = value.get().bytes().next().unwrap_or_default();
        let expected = match kind {
            "text" | "string" | "date" if first != b'"' => "a string",
            "number" if !matches!(first, b'-' | b'0'..=b'9') => "a number",
            "boolean" if !matches!(first, b't' | b'f') => "true or false",
            "file" if !is_file(value) => "a file ref",
            _ => continue,
        };
        return Err(bad_request(format!("invokePlugin: config.{argument}: expected {expected}")));
    }
    Ok(())
}
