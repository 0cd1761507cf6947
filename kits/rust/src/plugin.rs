//! Declares a plugin.

use lf_protocol::{Plugin, PluginSpec};
use serde_json::json;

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
