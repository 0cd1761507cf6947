//! The plugin step: checks the name and arguments of a plugin's call against the plugin's `spec`.

use lf_base::json::Object;
use lf_base::suggest::hint;
use lf_protocol::{CallError, Manifest, Plugin, code};

use super::files::is_file;
use crate::dispatch::refusal;

/// The plugin called `name`, as declared or in camel case.
pub fn find<'a>(manifest: &'a Manifest, name: &str) -> Result<&'a Plugin, CallError> {
    let plugins = || manifest.plugins.iter().flat_map(|package| &package.plugins);
    let found = plugins().find(|plugin| plugin.name == name);
    found.or_else(|| plugins().find(|plugin| plugin.camel_name() == name)).ok_or_else(|| {
        let names: Vec<_> = plugins().map(|plugin| &*plugin.name).collect();
        let name = &name[..name.floor_char_boundary(100)];
        bad_request(&format!("name: there is no plugin `{name}`; {}", hint(name, &names)))
    })
}

/// Arguments that the spec does not name pass, as do those of a type that `lf` does not know.
pub fn check_arguments(Plugin { spec, .. }: &Plugin, config: &Object) -> Result<(), CallError> {
    let given = |argument: &str| config.get(argument).filter(|value| value.get() != "null");
    if let Some(missing) = spec.required_args.iter().find(|argument| given(argument).is_none()) {
        return Err(bad_request(&format!("config.{missing}: missing; the plugin requires it")));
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
        return Err(bad_request(&format!("config.{argument}: expected {expected}")));
    }
    Ok(())
}

pub fn file_arguments(plugin: &Plugin) -> Vec<&str> {
    let files = plugin.spec.arg_types.iter().filter(|(_, kind)| *kind == "file");
    files.map(|(argument, _)| argument.as_str()).collect()
}

fn bad_request(problem: &str) -> CallError {
    refusal(code::BAD_REQUEST, format!("invokePlugin: {problem}"))
}
