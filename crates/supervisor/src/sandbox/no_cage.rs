//! Without Landlock there can be no cage, and so no sandboxed module.

use std::io;

use super::plan::Grant;

pub enum Cage {}

impl Cage {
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
