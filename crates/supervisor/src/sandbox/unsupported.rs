//! Without Landlock there is no sandbox, so a process that asks for one cannot start.

use std::io;

use super::plan::Grant;

pub enum Ruleset {}

impl Ruleset {
    pub fn new(_: &[Grant]) -> anyhow::Result<Self> {
        anyhow::bail!("needs Landlock for its `sandbox`, which only Linux has; remove `sandbox`")
    }

    pub fn try_clone(&self) -> io::Result<Self> {
        match *self {}
    }

    pub fn enter(self) -> io::Result<()> {
        match self {}
    }
}
