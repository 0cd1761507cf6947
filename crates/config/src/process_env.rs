//! A process's environment: all of `lf`'s and of `.env`, less the secrets, and then its own keys.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;

use lf_base::Secret;
use lf_yaml::{Table, Value};

use crate::module_env::ModuleEnv;
use crate::module_file::ProjectContext;

/// What `api` sets. The values in `lf`'s own environment may be those of another host.
const API_VARIABLES: [&str; 2] = ["LF_API_TOKEN", "LF_URL"];

pub(crate) struct ProcessEnv<'a> {
    pub vars: BTreeMap<String, OsString>,
    context: &'a ProjectContext<'a>,
}

impl<'a> ProcessEnv<'a> {
    /// `port` is the port that the process's `ready` names.
    pub fn read(
        table: &mut Table<'_>,
        (dir, state_dir): (&Path, &Path),
        port: Option<u16>,
        context: &'a ProjectContext<'a>,
    ) -> Self {
        let mut vars = context.env.vars.clone();
        vars.retain(|name, _| {
            !context.installs.is_secret_variable(name) && !API_VARIABLES.contains(&name.as_str())
        });
        vars.insert("PWD".into(), dir.into());
        // The value may be a path from another folder than the process's.
        vars.entry("LF_CONFIG".into()).and_modify(|file| *file = (&context.location.file).into());
        // Python would otherwise hold back its output, since that goes to a pipe.
        vars.entry("PYTHONUNBUFFERED".into()).or_insert_with(|| "1".into());
        vars.extend(port.map(|port| ("PORT".into(), port.to_string().into())));

        let (mut own, variables) = (ModuleEnv::default(), context.env.variables());
        table.take("env").inspect(|env| own.read_env(env, &variables, state_dir));
        table.take("passEnv").inspect(|list| own.read_pass_env(list, &variables));
        vars.extend(own.passed);
        vars.extend(own.set.into_iter().map(|(name, value)| (name, value.into())));
        Self { vars, context }
    }

    /// Refuses a script that names a variable which is withheld, and would silently be empty.
    pub fn check_script(&self, place: &Value<'_>, script: &str, has_api: bool) {
        for name in self.context.env.variables().required_names(script) {
            if self.vars.contains_key(name) {
                continue;
            }
            if API_VARIABLES.contains(&name) {
                if !has_api {
                    place.refuse(format!("names {name}, which only `api: true` sets; add that"));
                }
            } else if self.context.installs.is_secret_variable(name) {
                place.refuse(format!(
                    "names {name}, which holds a secret of lf's or of the secrets file; if the \
                     process may have it, list it under `passEnv`"
                ));
            }
        }
    }

    /// The withheld values that the process's own keys have given it after all.
    pub fn secrets(&self) -> Vec<Secret> {
        let all = self.context.env.vars.iter();
        let withheld = all.filter(|(name, _)| self.context.installs.is_secret_variable(name));
        let is_given = |secret: &&str| {
            !secret.is_empty()
                && self.vars.values().any(|value| value.to_string_lossy().contains(secret))
        };
        let values = withheld.filter_map(|(_, value)| value.to_str());
        values.filter(is_given).map(|secret| Secret::new(secret.into())).collect()
    }
}
