//! Requests to store a file and to read one.

use lf_protocol::methods::FileRef;
use serde::{Deserialize, Serialize};

#[derive(Deserialize, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct UploadQuery {
    /// The file's name. Only its last component is kept.
    pub name: String,
}

#[derive(Deserialize, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct OpenRequest {
    pub r#ref: FileRef,
    /// The module that gave the ref. A ref with only a `url` may then point at that module.
    pub module: Option<String>,
    /// The connection to act as.
    pub using: Option<String>,
}
