//! The route that serves the Model Context Protocol.

use serde::{Deserialize, Serialize};

pub const MCP_PATH: &str = "/mcp";

/// Which tools an agent gets, within what its token allows.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct McpQuery {
    /// If true, there are also tools that change things.
    pub write: bool,
    /// The modules to offer, separated by commas. By default, every adapter and plugin module.
    pub module: Option<String>,
    /// The run that every call is part of.
    pub run: Option<String>,
}
