//! Enforces a sandbox with Landlock.

use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;

use anyhow::Context;
use landlock::{
    ABI, Access, AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, RulesetAttr,
    RulesetCreated, RulesetCreatedAttr, Scope,
};
use nix::errno::Errno;
use nix::fcntl::{OFlag, open};
use nix::sys::stat::Mode;
use rustix::thread::{CapabilitySet, capabilities, set_capabilities};

use super::plan::{Grant, Right};
use crate::sys;

/// The first ABI that governs truncation. Under an older one a process could empty the database.
const MIN_ABI: ABI = ABI::V3;

/// A set of rules, made by `lf` for a child to enter.
pub struct Ruleset(RulesetCreated);

impl Ruleset {
    pub fn new(grants: &[Grant]) -> anyhow::Result<Self> {
        let strict = landlock::Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
        let required = strict.handle_access(AccessFs::from_all(MIN_ABI)).ok().context(
            "needs Landlock ABI 3 for its `sandbox`, which this kernel does not offer; \
             use Linux 6.2 or later with Landlock enabled, or remove `sandbox`",
        )?;
        let mut rules = (required.set_compatibility(CompatLevel::BestEffort))
            .handle_access(AccessFs::ResolveUnix)?
            .scope(Scope::Signal | Scope::AbstractUnixSocket)?
            .create()?;

        // `own_binary` is a link that leads to the running file even after an upgrade.
        let binary = open_path(&sys::own_binary()?, OFlag::empty())?;
        rules = rules.add_rule(PathBeneath::new(binary, access(Right::Read)))?;
        for (path, right) in grants {
            // A link that has appeared since the plan was made must not be followed.
            let handle = match open_path(path, OFlag::O_NOFOLLOW) {
                Err(Errno::ENOENT | Errno::EACCES) => continue,
                opened => opened.with_context(|| format!("cannot open {}", path.display()))?,
            };
            rules = rules.add_rule(PathBeneath::new(handle, access(*right)))?;
        }
        Ok(Self(rules))
    }

    pub fn try_clone(&self) -> io::Result<Self> {
        self.0.try_clone().map(Self)
    }

    /// Confines this process and all that it starts, for good. Async-signal-safe.
    pub fn enter(self) -> io::Result<()> {
        // Some of root's capabilities reach past Landlock, for example to another process's
        // environment. The capability that is kept only overrides file modes.
        let mut sets = capabilities(None)?;
        for set in [&mut sets.effective, &mut sets.permitted, &mut sets.inheritable] {
            *set &= CapabilitySet::DAC_OVERRIDE;
        }
        set_capabilities(None, sets)?;
        // This also sets `no_new_privs`, without which `exec` would give root the rest back.
        self.0.restrict_self().map(drop).map_err(|_| io::Error::last_os_error())
    }
}

fn open_path(path: &Path, flags: OFlag) -> nix::Result<OwnedFd> {
    open(path, OFlag::O_PATH | OFlag::O_CLOEXEC | flags, Mode::empty())
}

fn access(right: Right) -> BitFlags<AccessFs> {
    match right {
        Right::List => AccessFs::ReadDir.into(),
        Right::Read => AccessFs::from_read(MIN_ABI),
        Right::Write => AccessFs::from_all(MIN_ABI) | AccessFs::ResolveUnix,
    }
}
