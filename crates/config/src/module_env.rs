//! A module's `env` and `passEnv`.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;

use anyhow::{Context, Result};
use lf_yaml::{Table, Value, Variables};

use crate::command::CommandLine;
use crate::scalars::variable_name;

/// The variables that a module's file gives its process.
#[derive(Default)]
pub(crate) struct ModuleEnv {
    pub set: BTreeMap<String, String>,
    pub passed: BTreeMap<String, OsString>,
}

impl ModuleEnv {
    pub fn read_env(&mut self, env: &Value<'_>, variables: &Variables<'_>, state_dir: &Path) {
        if !env.is_mapping() {
            return env.refuse(
                "expected a mapping; write `NAME: value` for `NAME=value`, and list a name alone \
                 under `passEnv`",
            );
        }
        for (name, value) in env.table().into_iter().flat_map(Table::into_all_entries) {
            // As in Compose, a name with nothing after it is passed on.
            if value.is_blank() {
                value.check(self.pass(name, variables));
            } else if !value.is_null() {
                self.set.extend(value.check(variable_name(name)).zip(setting(&value, state_dir)));
            }
        }
    }

    pub fn read_pass_env(&mut self, list: &Value<'_>, variables: &Variables<'_>) {
        for item in list.items() {
            item.written().and_then(|name| item.check(self.pass(name, variables)));
        }
    }

    /// Copies the variables that a shell's script names. `place` is the command.
    pub fn pass_to_script(
        &mut self,
        line: &CommandLine,
        place: &Value<'_>,
        variables: &Variables<'_>,
    ) {
        // A script's `PORT` is the module's own, which `lf` sets.
        for name in line.script_variables.iter().filter(|name| !name.is_empty() && *name != "PORT")
        {
            if !self.set.contains_key(name) {
                place.check(self.pass(name, variables));
            }
        }
    }

    /// Copies a variable from `lf`'s environment, if it is set.
    fn pass(&mut self, name: &str, variables: &Variables<'_>) -> Result<()> {
        let name = variable_name(name)?;
        self.passed.extend(variables.get(&name)?.map(|value| (name, value.to_owned())));
        Ok(())
    }
}

fn setting(value: &Value<'_>, state_dir: &Path) -> Option<String> {
    let text = value.setting()?;
    if !value.written()?.contains("{lf}") {
        return Some(text.to_owned());
    }
    let state_dir = state_dir.to_str().context("`{lf}` needs a state folder whose path is UTF-8");
    Some(text.replace("{lf}", value.check(state_dir)?))
}
