//! Declares plugins, and routes `invokePlugin` to their handlers.

use std::collections::BTreeMap;

use lf_protocol::methods::Fields;
use lf_protocol::{Plugin, PluginSpec, empty_params};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;
use serde_json::value::RawValue;

use crate::Error;
use crate::decode::decode;
use crate::handler::Handler;

/// A plugin's name, and what it takes and gives. Types are the protocol's words, such as `text`,
/// `number` and `file`.
#[derive(Clone, Debug)]
#[must_use]
pub struct Spec(pub(crate) Plugin);

impl Spec {
    /// A plugin that takes nothing. Callers may also use the camel case of `name`.
    pub fn new(name: &str, description: &str) -> Self {
        let spec = PluginSpec { description: Some(description.into()), ..PluginSpec::default() };
        Self(Plugin { name: name.into(), spec })
    }

    /// Adds an argument without which a call is refused.
    pub fn required(self, name: &str, r#type: &str) -> Self {
        self.optional(name, r#type).declare(|spec| spec.required_args.push(name.into()))
    }

    /// Adds an argument that a call may leave out.
    pub fn optional(self, name: &str, r#type: &str) -> Self {
        self.declare(|spec| {
            spec.args.push(name.into());
            spec.arg_types.insert(name.into(), r#type.into());
        })
    }

    /// Says that the plugin gives one value of this type.
    pub fn returns(self, r#type: &str) -> Self {
        self.declare(|spec| spec.output = Some(json!({ "kind": "value", "type": r#type })))
    }

    /// Sets anything else, such as `priced` or `effects`.
    pub fn declare(mut self, edit: impl FnOnce(&mut PluginSpec)) -> Self {
        edit(&mut self.0.spec);
        self
    }
}

/// `invokePlugin`'s params, with the arguments left for the plugin's own type to read.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Invocation<'a> {
    name: String,
    #[serde(borrow)]
    config: Option<&'a RawValue>,
    extracted_context: Option<Fields>,
}

/// The handler of `invokePlugin`.
pub(crate) fn dispatcher(plugins: Vec<(Plugin, Handler)>) -> Handler {
    let camel_names: Vec<_> = plugins.iter().map(|(plugin, _)| plugin.camel_name()).collect();
    Box::new(move |mut call, params| {
        let Invocation { name, config, extracted_context } = decode(None, params)?;
        let mut named = plugins.iter().zip(&camel_names);
        let Some(((plugin, handler), _)) =
            named.find(|((plugin, _), camel)| plugin.name == name || **camel == name)
        else {
            let known: Vec<_> = plugins.iter().map(|(plugin, _)| &*plugin.name).collect();
            let problem = format!("no plugin {name:?}; this package has {}", known.join(", "));
            return Err(Error::bad_request("name", problem));
        };
        let config = config.unwrap_or_else(|| empty_params());
        let given: BTreeMap<String, Option<IgnoredAny>> = decode(Some("config"), config)?;
        let is_missing = |arg: &&String| given.get(*arg).is_none_or(Option::is_none);
        if let Some(arg) = plugin.spec.required_args.iter().find(is_missing) {
            return Err(Error::bad_request(format!("config.{arg}"), "missing"));
        }
        call.extracted_context = extracted_context.unwrap_or_default();
        handler(call, config)
    })
}
