//! `lf check`: finds what would keep a project from starting, without starting it.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;

use futures_util::{StreamExt, stream};
use lf_call::recording::Recording;
use lf_call::scope::check_scope;
use lf_call::slots::STORE_FILE;
use lf_config::{
    ApiGrant, Entry, Fire, Listen, ModuleSpec, OutgoingError, Process, Program, Project,
    SlotBackend, Source,
};
use lf_discovery::Location;
use lf_features::connectors::check_entry;
use lf_features::listens;
use lf_http::tls;
use lf_protocol::{Answer, Manifest, Request, Slot, empty_params};
use lf_supervisor::{CommandBuilder, Protected, Reaper, plain};
use lf_yaml::{Problem, Problems};

use crate::bundled::BUNDLE;

/// How many modules are checked at once. A check may run a runtime to ask for its version.
const MAX_CONCURRENT_CHECKS: usize = 8;

/// Reads the project and returns every problem found. Notices are added to the project's own.
pub async fn check(location: &Location) -> anyhow::Result<(Project, Problems)> {
    let (mut project, mut problems) = Project::inspect(location, BUNDLE);
    let protected = Protected::of(&project, &[]);
    let reaper = Reaper::start()?;
    let mut found = startup_problems(&project, &protected, &reaper).await;
    for spec in &project.processes {
        let Some(place) = project.process_places.get(&spec.name) else { continue };
        if let Some(ApiGrant::Scoped(scope)) = &spec.api
            && let Err(error) = check_scope(scope)
        {
            found.push(Problem { message: format!("api.{error}"), ..place.clone() });
        }
        let Err(error) = plain::check(spec, &protected, &reaper).await else { continue };
        let problem = Problem { message: format!("{error:#}"), ..place.clone() };
        // What a process lacks now may be made by one that it comes after, such as a build.
        match spec.after.iter().any(|name| project.process_places.contains_key(name)) {
            true => project.notices.push(problem.to_string()),
            false => found.push(problem),
        }
    }
    project.notices.extend(protected.warning().map(String::from));
    let found = found.into_iter().chain(invalid_entries(&project));
    found.for_each(|problem| problems.push(problem));
    for spec in &project.modules {
        if !problems.iter().any(|problem| problem.file == spec.file) {
            project.notices.extend(secret_notices(spec));
        }
    }
    Ok((project, problems))
}

/// Secrets that no file has. The store may hold them, but a check does not open the store.
fn secret_notices(spec: &ModuleSpec) -> impl Iterator<Item = String> {
    let name = &spec.name;
    let advice = spec.awaited_auth.as_ref().map(|auth| &auth.advice);
    let auth = advice.map(|why| format!("`{name}` needs a secret from `lf connect`, since {why}"));
    let field = spec.webhook.as_ref().map(|webhook| &webhook.secret_field);
    let key = field.filter(|field| spec.install_field(field).is_none()).map(|field| {
        format!("`{name}` needs its webhook key from `lf connect`, since no file has `{field}`")
    });
    auth.into_iter().chain(key)
}

async fn startup_problems(
    project: &Project,
    protected: &Protected,
    reaper: &Arc<Reaper>,
) -> Vec<Problem> {
    let checks = stream::iter(&project.modules)
        .map(|spec| module_problems(project, spec, protected, reaper));
    let mut problems: Vec<_> = checks.buffered(MAX_CONCURRENT_CHECKS).concat().await;
    problems.extend(unbound_connections(project).await);
    problems.extend(missing_secrets(project));
    for listen in project.listens.values() {
        let messages = listen_errors(project, listen).await;
        problems.extend(messages.into_iter().map(|message| listen.problem(message)));
    }
    let certificate = project.tls.as_ref().and_then(|files| tls::Identity::load(files).err());
    problems.extend(certificate.map(|error| problem(&project.location.file, "tls", error)));
    problems
}

/// Looks for the module's command, builds its sandbox, asks its runtime for a version, and loads
/// its certificates.
async fn module_problems(
    project: &Project,
    spec: &ModuleSpec,
    protected: &Protected,
    reaper: &Arc<Reaper>,
) -> Vec<Problem> {
    let found = match &spec.source {
        Source::Local(process) => {
            let mut builder = CommandBuilder::new(&spec.dir, process);
            let key = match &process.program {
                Program::Command { .. } => "command",
                Program::Bridge(bridge) => bridge.key,
                _ => "module",
            };
            let scratch = format!("lf-check-{:016x}", rand::random::<u64>());
            let sandbox = builder.confine(protected, std::env::temp_dir().join(scratch));
            // Nothing of a module runs outside the sandbox that it asks for.
            let runtime = match &sandbox {
                Ok(_) => builder.check_runtime(reaper).await,
                Err(_) => Ok(()),
            };
            vec![
                (key, builder.command().err()),
                ("resources", builder.check_open_files().err()),
                ("sandbox", sandbox.err()),
                ("runtime", runtime.err()),
                ("replay", recording_error(&process.program)),
            ]
        }
        Source::Remote { ca, .. } => vec![
            ("ca", ca.as_deref().and_then(|ca| tls::client(Some(ca)).err())),
            ("url", outgoing_error(project, spec).map(Into::into)),
        ],
    };
    found.into_iter().filter_map(|(key, error)| Some(problem(&spec.file, key, error?))).collect()
}

/// Entries of the secrets file that their connector would refuse. Such an entry breaks only its own
/// actions and triggers, so a host still starts.
fn invalid_entries(project: &Project) -> Vec<Problem> {
    let Project { allow_hosts, location, secrets_file, .. } = project;
    let mut problems = Vec::new();
    for spec in &project.modules {
        let Some(connector) = &spec.connector else { continue };
        let connections = project.connections.iter().filter(|(_, entry)| entry.module == spec.name);
        let install = spec.install_entry.as_ref().map(|name| (name, &spec.install));
        let entries = connections.map(|(name, entry)| (name, &entry.fields)).chain(install);
        for (name, fields) in BTreeMap::from_iter(entries) {
            let errors = check_entry(connector, name, fields, allow_hosts, &location.root);
            problems.extend(errors.into_iter().map(|error| problem(secrets_file, name, error)));
        }
    }
    problems
}

/// Whether there is a store that could hold what the files lack of this module's install.
fn may_be_stored(project: &Project, spec: &ModuleSpec) -> bool {
    let store = project.core.get(&Slot::Store);
    let is_default =
        matches!(store, Some(SlotBackend::Bundled { settings, .. }) if settings.is_empty());
    let has_store = !is_default || project.location.state_dir.join(STORE_FILE).exists();
    (has_store || project.core.contains_key(&Slot::Secrets))
        && !matches!(spec.slot, Some(Slot::Store | Slot::Secrets))
}

fn outgoing_error(project: &Project, spec: &ModuleSpec) -> Option<OutgoingError> {
    let error = spec.outgoing().err()?;
    (matches!(error, OutgoingError::Bad(_)) || !may_be_stored(project, spec)).then_some(error)
}

/// Secrets that the files lack, if there is no store that could hold them.
fn missing_secrets(project: &Project) -> impl Iterator<Item = Problem> {
    let awaiting = project.modules.iter().filter(|spec| !may_be_stored(project, spec));
    awaiting.filter_map(|spec| {
        if let Some(bridge) = spec.source.bridge() {
            let error = bridge.settings_from(&spec.name, &spec.install).err()?;
            return Some(problem(&spec.file, bridge.key, error));
        }
        let advice = &spec.awaited_auth.as_ref()?.advice;
        let error = format!("{advice}; or run `lf connect {}`", spec.name);
        Some(problem(&spec.file, "auth.field", error))
    })
}

/// Connections whose binding is known to be wrong without starting anything.
async fn unbound_connections(project: &Project) -> Vec<Problem> {
    let (mut problems, mut defaults) = (Vec::new(), BTreeMap::new());
    for (name, Entry { module, credential, default, .. }) in &project.connections {
        let mut refuse = |why: String| problems.push(problem(&project.secrets_file, name, why));
        if let Some(first) = default.then(|| defaults.insert(module, name)).flatten() {
            refuse(format!("`{first}` is this module's default too; keep `default: true` on one"));
        }
        let Some(credential) = credential else { continue };
        match project.modules.iter().find(|spec| spec.name == *module).map(|spec| &spec.source) {
            None => refuse(format!("no module is named `{module}`; fix its `module`")),
            Some(Source::Remote { address, .. }) if !address.is_confidential() => {
                refuse(format!(
                    "a credential is never sent over plain HTTP beyond loopback; \
                     give `{module}` an https:// `url`"
                ));
            }
            Some(Source::Local(Process { program: Program::Bundled(bundled), .. })) => {
                let manifest = bundled_manifest(project, module).await;
                let declared = manifest.map(|manifest| manifest.credentials);
                if declared.is_some_and(|all| all.iter().all(|spec| spec.name != *credential)) {
                    refuse(format!("{} declares no credential `{credential}`", bundled.name));
                }
            }
            Some(_) => {}
        }
    }
    problems
}

fn recording_error(program: &Program) -> Option<anyhow::Error> {
    let Program::Replay { file, module } = program else { return None };
    Recording::read_all(file).and_then(|all| Recording::check_calls(&all, module)).err()
}

/// What is known to be wrong with a listen without starting anything.
async fn listen_errors(project: &Project, listen: &Listen) -> Vec<String> {
    let manifest = bundled_manifest(project, &listen.module).await;
    let mut errors =
        manifest.map(|manifest| listens::check_listen(listen, &manifest)).unwrap_or_default();
    if let Some(name) = &listen.using
        && let Some(entry) = project.connections.get(name)
        && entry.module != listen.module
    {
        errors.push(format!("`{name}` is a connection of `{}`; fix `using`", entry.module));
    }
    let key_error = listen.fire.as_ref().and_then(|fire| fire.signing_key().err());
    errors.extend(key_error.map(|error| error.to_string()));
    let fire_error = match &listen.fire {
        Some(Fire::Url { ca: Some(ca), .. }) => tls::client(Some(ca)).err(),
        Some(Fire::Plugin { module, plugin }) => {
            let manifest = bundled_manifest(project, module).await;
            manifest.and_then(|manifest| listens::check_plugin(module, plugin, &manifest).err())
        }
        Some(Fire::Url { .. }) | None => None,
    };
    errors.extend(fire_error.map(|error| format!("{error:#}")));
    errors
}

/// The manifest of one of the project's modules, if it is a bundled one.
async fn bundled_manifest(project: &Project, module: &str) -> Option<Manifest> {
    let spec = project.modules.iter().find(|spec| spec.name == module)?;
    let Source::Local(Process { program: Program::Bundled(bundled), .. }) = spec.source else {
        return None;
    };
    let service = (bundled.module)().into_service().ok()?;
    let request = Request::new("manifest", empty_params()).to_vec();
    let answer = service.answer(&request, None).await.ok()?;
    Manifest::parse(Answer::parse(&answer).ok()?.outcome.ok()?.to_raw()).ok()
}

/// A problem with `key` of `file`.
pub fn problem(file: &Path, key: &str, error: impl Display) -> Problem {
    Problem { key: Some(key.into()), ..Problem::in_file(file, format!("{error:#}")) }
}
