//! What every module is told of its host.

use std::path::PathBuf;

use http::HeaderValue;
use lf_supervisor::Protected;

#[derive(Clone)]
pub struct HostInfo {
    pub team: HeaderValue,
    pub socket_dir: PathBuf,
    /// Where the doors answer.
    pub host_url: String,
    /// Whether a module fills the `browser` slot.
    pub has_browser: bool,
    /// The paths that a sandboxed module may not reach.
    pub protected: Protected,
}

impl HostInfo {
    pub fn door_url(&self, module: &str, door: &str) -> String {
        format!("{}/api/public/adapter/{module}/{door}", self.host_url)
    }
}
