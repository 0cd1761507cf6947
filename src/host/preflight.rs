//! What would keep a project from starting, beyond what its files say.

use futures_util::{StreamExt, stream};

use crate::config::{ModuleSpec, Problem, Program, Project, Source};
use crate::supervisor::{Protected, Reaper, Recipe};
use crate::transport::tls;

/// Runtimes that are asked for their version at one time.
const AT_ONCE: usize = 8;

/// Looks for each command, builds each sandbox, asks each runtime for its version, and loads each certificate.
pub async fn preflight(project: &Project) -> anyhow::Result<Vec<Problem>> {
    let reaper = Reaper::start()?;
    let protected = Protected::of(project);
    let check = async |spec: &ModuleSpec| {
        let found = match &spec.source {
            Source::Local(process) => {
                let mut recipe = Recipe::new(spec, process);
                let key = if matches!(process.program, Program::Command { .. }) {
                    "command"
                } else {
                    "module"
                };
                let scratch = format!("lf-check-{:016x}", rand::random::<u64>());
                let sandbox = recipe.confine(&protected, std::env::temp_dir().join(scratch));
                // Nothing of a module runs outside the sandbox that it asks for.
                let runtime = match &sandbox {
                    Ok(_) => recipe.check_runtime(&reaper).await,
                    Err(_) => Ok(()),
                };
                vec![
                    (key, recipe.command().err()),
                    ("resources", recipe.check_open_files().err()),
                    ("sandbox", sandbox.err()),
                    ("runtime", runtime.err()),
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
