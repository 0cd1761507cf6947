//! The few methods whose params the host looks into, to refuse the call or to complete it.

use futures_util::future::BoxFuture;
use lf_base::json::{self, Object};
use lf_protocol::methods::{FieldKind, TypeDescriptor};
use lf_protocol::{CallError, Request, code};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::call::Call;
use super::files::{FileStep, may_hold_file};
use super::plugins;
use crate::dispatch::{self, refusal};
use crate::modules::Instance;

/// Describes a record type of the module that `call` goes to. This may take calls of its own, so
/// the top of the call path implements it.
pub trait TypeLookup: Sync {
    fn record_type<'a>(
        &'a self,
        call: &'a Call,
        name: &'a str,
    ) -> BoxFuture<'a, Result<Option<TypeDescriptor>, CallError>>;
}

pub fn need_inspection(request: &Request<'_>) -> bool {
    match &*request.method {
        "deleteRecord" | "invokePlugin" => true,
        "createRecord" | "updateRecord" => may_hold_file(request.params),
        _ => false,
    }
}

/// Returns the params to send instead, if they have changed.
pub async fn inspect(
    call: &Call,
    instance: &Instance,
    request: &Request<'_>,
    files: &FileStep,
    types: &dyn TypeLookup,
) -> Result<Option<Box<RawValue>>, CallError> {
    dispatch::check_request(instance, request)?;
    let mut params =
        Object::deserialize(request.params).map_err(|error| refusal(code::BAD_REQUEST, error))?;
    let is_changed = match &*request.method {
        "invokePlugin" => complete_plugin_call(call, instance, &mut params, files).await,
        "deleteRecord" => check_deletable(call, &params, types).await.map(|()| false),
        _ => complete_write(call, &mut params, files, types).await,
    };
    // The error may come from a call that was sent on this call's behalf, but this call was not.
    let is_changed = is_changed.map_err(|error| CallError { dispatched: Some(false), ..error })?;
    Ok(is_changed.then(|| json::raw(&params)))
}

async fn complete_plugin_call(
    call: &Call,
    instance: &Instance,
    params: &mut Object,
    files: &FileStep,
) -> Result<bool, CallError> {
    let name = params.text("name").unwrap_or_default();
    let plugin = plugins::find(&instance.manifest, &name)?;
    let mut config = params.object("config").unwrap_or_default();
    plugins::check_arguments(plugin, &config)?;
    let file_arguments = plugins::file_arguments(plugin);
    let has_files = files.link_keys(&call.module, &mut config, &file_arguments).await?;
    if has_files {
        params.set("config", json::raw(&config));
    }
    params.set("name", json::raw(&plugin.name));
    Ok(has_files || plugin.name != name)
}

async fn check_deletable(
    call: &Call,
    params: &Object,
    types: &dyn TypeLookup,
) -> Result<(), CallError> {
    let name = params.text("recordType").unwrap_or_default();
    if types.record_type(call, &name).await?.is_some_and(|described| described.deletable) {
        return Ok(());
    }
    let (module, name) = (call.module.name(), &name[..name.floor_char_boundary(100)]);
    let message = format!(
        "module `{module}` does not describe `{name}` as `deletable`; see `lf catalog {module}`"
    );
    Err(refusal(code::DELETE_NOT_DECLARED, message))
}

async fn complete_write(
    call: &Call,
    params: &mut Object,
    files: &FileStep,
    types: &dyn TypeLookup,
) -> Result<bool, CallError> {
    let mut is_changed = false;
    if let Some(mut fields) = params.object("fields")
        && fields.iter().any(|(_, value)| may_hold_file(value))
    {
        let name = params.text("recordType").unwrap_or_default();
        let described = types.record_type(call, &name).await?.unwrap_or_default();
        let file_fields = described.fields.iter().filter(|field| field.kind == FieldKind::File);
        let names: Vec<_> = file_fields.map(|field| field.display_name.as_str()).collect();
        is_changed = files.link_keys(&call.module, &mut fields, &names).await?;
        if is_changed {
            params.set("fields", json::raw(&fields));
        }
    }
    Ok(files.link_resources(&call.module, params).await? || is_changed)
}
