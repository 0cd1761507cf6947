//! What would keep a project from starting, beyond what its files say.

use std::collections::BTreeMap;

use anyhow::anyhow;
use futures_util::{StreamExt, stream};
use lf_call::recording::Recording;
use lf_config::{
    Entry, Fire, Listen, ModuleSpec, OutgoingError, Process, Program, Project, SlotBackend, Source,
};
use lf_features::connectors::check_entry;
use lf_features::events;
use lf_http::tls;
use lf_protocol::{Answer, Manifest, Request, Slot, empty_params};
use lf_supervisor::{CommandBuilder, Protected, Reaper};
use lf_yaml::Problem;

/// Runtimes that are asked for their version at one time.
const AT_ONCE: usize = 8;

/// Looks for each command, builds each sandbox, asks each runtime for its version, and loads each certificate.
pub async fn preflight(project: &Project) -> anyhow::Result<Vec<Problem>> {
    let reaper = Reaper::start()?;
    let protected = Protected::of(project);
    let check = async |spec: &ModuleSpec| {
        let found = match &spec.source {
            Source::Local(process) => {
                let mut builder = CommandBuilder::new(spec, process);
                let key = if matches!(process.program, Program::Command { .. }) {
                    "command"
                } else {
                    "module"
                };
                let scratch = format!("lf-check-{:016x}", rand::random::<u64>());
                let sandbox = builder.confine(&protected, std::env::temp_dir().join(scratch));
                // Nothing of a module runs outside the sandbox that it asks for.
                let runtime = match &sandbox {
                    Ok(_) => builder.check_runtime(&reaper).await,
                    Err(_) => Ok(()),
                };
                vec![
                    (key, builder.command().err()),
                    ("resources", builder.check_open_files().err()),
                    ("sandbox", sandbox.err()),
                    ("runtime", runtime.err()),
                    ("replay", recording_flaw(&process.program)),
                ]
            }
            Source::Remote { ca, .. } => {
                vec![
                    ("ca", ca.as_deref().and_then(|ca| tls::client(Some(ca)).err())),
                    ("url", outgoing_flaw(project, spec).map(Into::into)),
                ]
            }
        };
        found
            .into_iter()
            .filter_map(|(key, error)| Some(problem(&spec.file, key, &error?)))
            .collect::<Vec<_>>()
    };
    let checks = stream::iter(&project.modules).map(|spec| check(spec));
    let mut problems: Vec<_> = checks.buffered(AT_ONCE).concat().await;
    problems.extend(unbound_connections(project).await);
    problems.extend(missing_secrets(project));
    for listen in project.listens.values() {
        problems
            .extend(listen_flaws(project, listen).await.into_iter().map(|it| listen.problem(it)));
    }
    let certificate = project.tls.as_ref().and_then(|files| tls::Identity::load(files).err());
    problems.extend(certificate.map(|error| problem(&project.location.file, "tls", &error)));
    Ok(problems)
}

/// Hand-written entries that their connectors would refuse. One keeps only its own actions and
/// triggers from working, so a host starts all the same.
pub fn unfit_connections(project: &Project) -> Vec<Problem> {
    let mut problems = Vec::new();
    for spec in &project.modules {
        let Some(connector) = &spec.connector else { continue };
        let connections = project.connections.iter().filter(|(_, it)| it.module == spec.name);
        let install = spec.install_entry.as_ref().map(|name| (name, &spec.install));
        for (name, fields) in
            BTreeMap::from_iter(connections.map(|(name, it)| (name, &it.fields)).chain(install))
        {
            let flaws =
                check_entry(connector, name, fields, &project.allow_hosts, &project.location.root);
            problems.extend(
                flaws.into_iter().map(|it| problem(&project.secrets_file, name, &anyhow!(it))),
            );
        }
    }
    problems
}

/// Whether there is a store that could hold what the files lack of this module's install.
fn may_be_stored(project: &Project, spec: &ModuleSpec) -> bool {
    let has_store = project.location.state_dir.join(lf_call::slots::STORE_FILE).exists()
        || !matches!(project.core.get(&Slot::Store), Some(SlotBackend::Bundled { settings, .. }) if settings.is_empty());
    has_store && spec.slot != Some(Slot::Store)
}

fn outgoing_flaw(project: &Project, spec: &ModuleSpec) -> Option<OutgoingError> {
    let flaw = spec.outgoing().err()?;
    (matches!(flaw, OutgoingError::Bad(_)) || !may_be_stored(project, spec)).then_some(flaw)
}

/// Secrets that the files lack, if there is no store that could hold them.
fn missing_secrets(project: &Project) -> impl Iterator<Item = Problem> {
    let awaiting = project.modules.iter().filter(|spec| !may_be_stored(project, spec));
    awaiting.filter_map(|spec| {
        let advice = &spec.awaited_auth.as_ref()?.advice;
        Some(problem(
            &spec.file,
            "auth.field",
            &anyhow!("{advice}; or run `lf connect {}`", spec.name),
        ))
    })
}

/// Connections whose binding is known to be wrong without starting anything.
async fn unbound_connections(project: &Project) -> Vec<Problem> {
    let (mut problems, mut defaults) = (Vec::new(), BTreeMap::new());
    for (name, Entry { module, credential, default, .. }) in &project.connections {
        let mut refuse =
            |why: anyhow::Error| problems.push(problem(&project.secrets_file, name, &why));
        if let Some(first) = default.then(|| defaults.insert(module, name)).flatten() {
            refuse(anyhow!("`{first}` is this module's default too; keep `default: true` on one"));
        }
        let Some(credential) = credential else { continue };
        match project.modules.iter().find(|spec| spec.name == *module).map(|spec| &spec.source) {
            None => refuse(anyhow!("no module is named `{module}`; fix its `module`")),
            Some(Source::Remote { address, .. }) if !address.is_confidential() => {
                refuse(anyhow!(
                    "a credential is never sent over plain HTTP beyond loopback; give `{module}` an https:// `url`"
                ));
            }
            Some(Source::Local(Process { program: Program::Bundled(bundled), .. })) => {
                let manifest = bundled_manifest(project, module).await;
                if manifest
                    .is_some_and(|it| !it.credentials.iter().any(|it| it.name == *credential))
                {
                    refuse(anyhow!("{} declares no credential `{credential}`", bundled.name));
                }
            }
            Some(_) => {}
        }
    }
    problems
}

fn recording_flaw(program: &Program) -> Option<anyhow::Error> {
    let Program::Replay { file, module } = program else { return None };
    Recording::read_all(file).and_then(|all| Recording::check_calls(&all, module)).err()
}

/// What is known to be wrong with a listen without starting anything.
async fn listen_flaws(project: &Project, listen: &Listen) -> Vec<String> {
    let manifest = bundled_manifest(project, &listen.module).await;
    let mut flaws = manifest.map(|it| events::check_listen(listen, &it)).unwrap_or_default();
    if let Some((name, entry)) =
        listen.using.as_ref().and_then(|it| project.connections.get_key_value(it))
        && entry.module != listen.module
    {
        flaws.push(format!("`{name}` is a connection of `{}`; fix `using`", entry.module));
    }
    flaws.extend(
        listen
            .fire
            .as_ref()
            .and_then(|fire| fire.signing_key().err())
            .map(|error| error.to_string()),
    );
    match &listen.fire {
        Some(Fire::Url { ca: Some(ca), .. }) => {
            flaws.extend(tls::client(Some(ca)).err().map(|error| format!("{error:#}")));
        }
        Some(Fire::Plugin { module, plugin }) => {
            let manifest = bundled_manifest(project, module).await;
            flaws.extend(manifest.and_then(|it| events::check_plugin(module, plugin, &it).err()));
        }
        Some(Fire::Url { .. }) | None => {}
    }
    flaws
}

/// The manifest of one of the project's modules, if it is a bundled one.
async fn bundled_manifest(project: &Project, module: &str) -> Option<Manifest> {
    let spec = project.modules.iter().find(|spec| spec.name == module)?;
    let Source::Local(Process { program: Program::Bundled(bundled), .. }) = spec.source else {
        return None;
    };
    let service = (bundled.module)().into_service().ok()?;
    let answer =
        service.answer(&Request::new("manifest", empty_params()).to_vec(), None).await.ok()?;
    Manifest::parse(Answer::parse(&answer).ok()?.outcome.ok()?).ok()
}

fn problem(file: &std::path::Path, key: &str, error: &anyhow::Error) -> Problem {
    Problem { key: Some(key.into()), ..Problem::in_file(file, format!("{error:#}")) }
}
