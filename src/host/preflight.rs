//! What would keep a project from starting, beyond what its files say.

use futures_util::{StreamExt, stream};

use crate::config::{ModuleSpec, Problem, Program, Project, Source};
use crate::supervisor::{Reaper, Recipe};
use crate::transport::tls;

/// Runtimes that are asked for their version at one time.
const AT_ONCE: usize = 8;

/// Looks for each command, asks each runtime for its version, and loads each certificate.
pub async fn preflight(project: &Project) -> anyhow::Result<Vec<Problem>> {
    let reaper = Reaper::start()?;
    let check = async |spec: &ModuleSpec| {
        let found = match &spec.source {
            Source::Local(process) => {
                let recipe = Recipe::new(spec, process);
                let key = if matches!(process.program, Program::Command { .. }) {
                    "command"
                } else {
                    "module"
                };
                vec![
                    (key, recipe.command().err()),
                    ("runtime", recipe.check_runtime(&reaper).await.err()),
                ]
            }
            Source::Remote { ca, .. } => {
                vec![("ca", ca.as_deref().and_then(|ca| tls::client(Some(ca)).err()))]
            }
        };
        found
            .into_iter()
            .filter_map(|(key, error)| Some(problem(&spec.file, key, &error?)))
            .collect::<Vec<_>>()
    };
    let checks = stream::iter(&project.modules).map(|spec| check(spec));
    let mut problems: Vec<_> = checks.buffered(AT_ONCE).concat().await;
    let certificate = project.tls.as_ref().and_then(|files| tls::Identity::load(files).err());
    problems.extend(certificate.map(|error| problem(&project.location.file, "tls", &error)));
    Ok(problems)
}

fn problem(file: &std::path::Path, key: &str, error: &anyhow::Error) -> Problem {
    Problem { key: Some(key.into()), ..Problem::in_file(file, format!("{error:#}")) }
}
