//! Keeps the server out of the bridge's process, whose environment holds the module's tokens.

use std::io;

use landlock::{
    AccessFs, CompatLevel, Compatible, PathBeneath, PathFd, Ruleset, RulesetAttr,
    RulesetCreatedAttr,
};
use tokio::process::Command;

/// Gives the server a Landlock ruleset of its own that allows every path. Any ruleset refuses the
/// environment and memory of a process outside it.
///
/// Making the bridge undumpable would do that too, but under systemd's `ProtectProc=` it would also
/// hide the bridge from the host.
pub(crate) fn isolate(command: &mut Command) -> anyhow::Result<()> {
    let required = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    // On a kernel without this, the host has warned that its own sandbox leaves /proc open.
    let Ok(ruleset) = required.handle_access(AccessFs::Refer) else { return Ok(()) };
    let ruleset =
        ruleset.create()?.add_rule(PathBeneath::new(PathFd::new("/")?, AccessFs::Refer))?;
    let enter = move || {
        ruleset.try_clone()?.restrict_self().map(drop).map_err(|_| io::Error::last_os_error())
    };
    // SAFETY: between the fork and the exec, `enter` only makes system calls.
    #[expect(unsafe_code)]
    unsafe {
        command.pre_exec(enter)
    };
    Ok(())
}
