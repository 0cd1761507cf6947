//! The bodies of the `plugins` door, at which a module asks its host to forget a plugin's answers.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

#[derive(Deserialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct PluginsRequest {
    pub method: PluginsMethod,
    pub params: Invalidate,
}

#[derive(Deserialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
pub enum PluginsMethod {
    #[serde(rename = "plugins.invalidate")]
    Invalidate,
}

#[derive(Deserialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Invalidate {
    /// The plugin's name.
    pub plugin: String,
    /// The arguments whose answer is stale. If absent, all of the plugin's answers are.
    pub args: Option<Map<String, Value>>,
}

#[derive(Default, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
pub struct PluginsAnswer {
    pub result: (),
}
