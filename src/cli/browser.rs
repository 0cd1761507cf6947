//! The user's web browser.

use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

/// Opens `url`. A failure is ignored, since the caller has printed the address too.
pub fn open(url: &str) {
    let opener = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };
    let mut command = Command::new(std::env::var_os("BROWSER").unwrap_or_else(|| opener.into()));
    command.arg(url).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    let _ = command.process_group(0).spawn();
}
