//! Requests to store, read, list and delete files.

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

/// The most files in one page of a list.
pub const MAX_LISTED: u32 = 10_000;

#[derive(Deserialize, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct FileQuery {
    /// The `next` of the previous page.
    pub after: Option<String>,
    /// The most files, up to 10,000. The default is 1,000.
    pub limit: Option<u32>,
}

#[derive(Deserialize, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct DeleteRequest {
    /// The ref of a stored file.
    pub r#ref: FileRef,
}
