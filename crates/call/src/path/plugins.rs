//! A plugin's call: its name and arguments held to its `spec`, and the files that it makes stored.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT;
use lf_base::json;
use lf_base::json::Object;
use lf_base::suggest::hint;
use lf_protocol::methods::InlineFile;
use lf_protocol::{CallError, Plugin, code};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::Call;
use super::files::is_file;
use crate::dispatch::{Delivery, refusal};
use crate::files::ANY_TYPE;
use crate::modules::Instance;

impl Call {
    pub(super) async fn check_plugin(
        &self,
        instance: &Instance,
        mut params: Object,
    ) -> Result<Option<Object>, CallError> {
        let refuse =
            |problem: String| refusal(code::BAD_REQUEST, format!("invokePlugin: {problem}"));
        let name = params.text("name").unwrap_or_default();
        let plugins = || instance.manifest.plugins.iter().flat_map(|package| &package.plugins);
        let plugin = plugins()
            .find(|it| it.name == name)
            .or_else(|| plugins().find(|it| it.camel_name() == name));
        let plugin = plugin.ok_or_else(|| {
            let (names, name): (Vec<_>, _) =
                (plugins().map(|it| &*it.name).collect(), &name[..name.floor_char_boundary(100)]);
            refuse(format!("name: there is no plugin `{name}`; {}", hint(name, &names)))
        })?;
        let mut config = params.object("config").unwrap_or_default();
        check_arguments(plugin, &config).map_err(refuse)?;

        let files = plugin.spec.arg_types.iter().filter(|(_, of)| *of == "file");
        let files: Vec<_> = files.map(|(argument, _)| argument.as_str()).collect();
        let has_files = self.link_files(&mut config, &files).await?;
        if has_files {
            params.set("config", json::raw(&config));
        }
        params.set("name", json::raw(&plugin.name));
        Ok((has_files || plugin.name != name).then_some(params))
    }

    /// The result with its inline files stored, and their refs in `data`; `None` if it has none.
    pub(super) async fn store_files(
        &self,
        result: &RawValue,
        delivery: &Delivery,
    ) -> Result<Option<Box<RawValue>>, CallError> {
        let invalid = |problem: String| delivery.invalid(format_args!("invokePlugin: {problem}"));
        let mut result = Object::deserialize(result).map_err(|it| invalid(it.to_string()))?;
        let Some(files) = result.object("files").filter(|it| it.iter().next().is_some()) else {
            return Ok(None);
        };
        let mut data = result.object("data").unwrap_or_default();
        for (field, file) in files.iter() {
            let invalid_result =
                |problem: String| invalid(format!("files.{}: {problem}", field.escape_debug()));
            let InlineFile { base64, name, content_type } =
                InlineFile::deserialize(file).map_err(|it| invalid_result(it.to_string()))?;
            let bytes = STANDARD_PAD_INDIFFERENT
                .decode(base64)
                .map_err(|_| invalid_result("not base64".into()))?;
            let (name, content_type) =
                (name.as_deref().unwrap_or(field), content_type.as_deref().unwrap_or(ANY_TYPE));
            let stored =
                self.path.files.put(name, content_type, bytes.into()).await.map_err(|error| {
                    let message = format!(
                        "the plugin ran, but its file could not be stored: {}",
                        error.message
                    );
                    CallError { dispatched: Some(true), ..CallError::new(error.code, message) }
                })?;
            data.set(field, json::raw(&stored));
        }
        result.remove("files");
        result.set("data", json::raw(&data));
        Ok(Some(json::raw(&result)))
    }
}

/// Arguments that the spec does not name pass, as do those of a type that `lf` does not know.
fn check_arguments(Plugin { spec, .. }: &Plugin, config: &Object) -> Result<(), String> {
    let given = |argument: &str| config.get(argument).filter(|value| value.get() != "null");
    if let Some(missing) = spec.required_args.iter().find(|argument| given(argument).is_none()) {
        return Err(format!("config.{missing}: missing; the plugin requires it"));
    }
    for (argument, of) in &spec.arg_types {
        let Some((value, of)) = given(argument).zip(of.as_str()) else { continue };
        let first = value.get().bytes().next().unwrap_or_default();
        let expected = match of {
            "text" | "string" | "date" if first != b'"' => "a string",
            "number" if !matches!(first, b'-' | b'0'..=b'9') => "a number",
            "boolean" if !matches!(first, b't' | b'f') => "true or false",
            "file" if !is_file(value) => "a file ref",
            _ => continue,
        };
        return Err(format!("config.{argument}: expected {expected}"));
    }
    Ok(())
}
