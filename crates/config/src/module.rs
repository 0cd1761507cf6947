//! `lf-external.yaml`: one module.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, anyhow, ensure};
use lf_base::Secret;
use lf_discovery::{Environment, Location};
use lf_http::Auth;
use lf_protocol::{Kind, PROTOCOL_VERSION, Slot, check_module_name};
use lf_yaml::{Document, Problem, Report, Table, Value, quoted};

use super::auth::{AwaitedAuth, Declared, fit_for_header};
use super::connector::Connector;
use super::installs::Installs;
use super::source::{Process, Program, Source, SourceContext};
use super::supervision::Supervision;
use super::timeouts::Timeouts;
use super::webhook::Webhook;
use crate::{Bundle, Bundled};

/// Everything needed to run or reach one module. Equal specs describe the same module.
#[derive(Clone, Debug, PartialEq)]
pub struct ModuleSpec {
    /// Unique within the project.
    pub name: String,
    /// Its `lf-external.yaml`, or the `lf.yaml` whose `core` brought it in.
    pub file: PathBuf,
    /// The folder that holds the file, with links resolved.
    pub dir: PathBuf,
    /// `None` when the file does not say.
    pub kind: Option<Kind>,
    /// The slot that a core module fills.
    pub slot: Option<Slot>,
    /// What answers its calls.
    pub source: Source,
    /// How `lf` proves itself to the module.
    pub auth: Option<Auth>,
    /// In place of `auth`, while the files do not hold its secret.
    pub awaited_auth: Option<AwaitedAuth>,
    auth_field: Option<String>,
    /// The modules that must be ready first.
    pub after: Vec<String>,
    /// The project's, with the file's own in their place.
    pub timeouts: Timeouts,
    /// A core module's `settings`.
    pub settings: BTreeMap<String, String>,
    /// The fields of its install entry.
    pub install: BTreeMap<String, Secret>,
    /// The name of that entry, if the secrets file or the environment has it.
    pub install_entry: Option<String>,
    /// How its webhooks are signed, where the manifest does not say.
    pub webhook: Option<Webhook>,
    /// Its connector manifest.
    pub connector: Option<Arc<Connector>>,
}

impl ModuleSpec {
    /// A bundled module that `core` names and that runs as a process, with every default.
    pub(super) fn of_slot(
        name: &str,
        bundled: &'static Bundled,
        location: &Location,
        context: &Context<'_>,
    ) -> Self {
        let install = context.installs.of(bundled.name);
        let process = Process {
            program: Program::Bundled(bundled),
            env: BTreeMap::new(),
            pass_env: Vec::new(),
            state_dir: context.state_dir_of(name),
            runtime: None,
            // None of the project's files is its code.
            supervision: Supervision {
                watch: Some(Vec::new()),
                ..Supervision::read(|_| None, context.idle_timeout)
            },
        };
        Self {
            name: name.to_owned(),
            file: location.file.clone(),
            dir: location.root.clone(),
            kind: Some(Kind::Core),
            slot: bundled.slot(),
            source: Source::Local(process),
            auth: None,
            awaited_auth: None,
            auth_field: None,
            after: Vec::new(),
            timeouts: context.timeouts,
            settings: BTreeMap::new(),
            install: install.map(|install| install.fields.clone()).unwrap_or_default(),
            install_entry: install.map(|install| install.entry.clone()),
            webhook: None,
            connector: None,
        }
    }

    /// The install's value for a field.
    pub fn install_field(&self, field: &str) -> Option<&Secret> {
        super::field(&self.install, field)
    }

    /// The install's field that `auth` names.
    pub fn auth_field(&self) -> Option<&str> {
        self.auth_field.as_deref()
    }

    /// The spec with its install laid over the fields that the store holds. An error completes a
    /// sentence about the module.
    pub fn with_stored(&self, stored: &BTreeMap<String, Secret>) -> anyhow::Result<Self> {
        let mut spec = Self { install: stored.clone(), ..self.clone() };
        spec.install.extend(self.install.clone());
        if let Source::Remote { address, .. } = &spec.source {
            ensure!(
                address.is_confidential() || stored.is_empty(),
                "has secrets, which are never sent over plain HTTP beyond loopback; use https://"
            );
        }
        if let Some(AwaitedAuth { header, advice }) = spec.awaited_auth.take()
            && let Some(field) = self.auth_field()
        {
            let secret = stored.get(field).with_context(|| {
                format!("has no secret: run `lf connect {}`. In the files, {advice}", self.name)
            })?;
            let secret = fit_for_header(field, secret)
                .map_err(|error| anyhow!("has a bad secret: {error}"))?;
            spec.auth = Some(Auth { header, secret });
        }
        Ok(spec)
    }

    /// Whether a recording answers in the module's place.
    pub fn is_replay(&self) -> bool {
        self.source.is_replay()
    }

    /// `None` for a module that someone else runs.
    pub fn supervision(&self) -> Option<&Supervision> {
        match &self.source {
            Source::Local(process) => Some(&process.supervision),
            Source::Remote { .. } => None,
        }
    }
}

/// What a module takes from its project.
pub(super) struct Context<'a> {
    pub bundle: Bundle,
    pub state_dir: &'a Path,
    pub timeouts: Timeouts,
    pub idle_timeout: Duration,
    pub installs: &'a Installs,
    pub env: &'a Environment,
    pub report: &'a Report,
}

impl Context<'_> {
    fn state_dir_of(&self, module: &str) -> PathBuf {
        self.state_dir.join("externals").join(module)
    }
}

/// A module as far as its file could be read, for the checks that span files.
pub(super) struct Draft {
    pub name: Name,
    pub after: Vec<Name>,
    pub spec: Option<Arc<ModuleSpec>>,
}

/// A module's name, and where it is written.
pub(super) struct Name {
    pub text: String,
    pub place: Problem,
}

impl Name {
    fn read(value: &Value<'_>) -> Option<Self> {
        let text = value.parse(|text| check_module_name(text).map(|()| text.to_owned()))?;
        Some(Self { text, place: value.problem("") })
    }

    pub fn problem(&self, message: String) -> Problem {
        Problem { message, ..self.place.clone() }
    }
}

impl Draft {
    /// Gives `None` when not even the name can be told.
    pub fn read(file: &Path, context: &Context<'_>) -> Option<Self> {
        let document = Document::read(file, context.report);
        let Some(mut table) = document.table() else {
            let text = document.salvage("name").filter(|name| check_module_name(name).is_ok())?;
            let name = Name { text, place: Problem::in_file(file, "") };
            return Some(Self { name, after: Vec::new(), spec: None });
        };
        let name = table.require("name", "the module's name").and_then(|it| Name::read(&it));
        let after = table.take("after").map(|it| it.items()).unwrap_or_default();
        let after: Vec<_> = after.iter().filter_map(Name::read).collect();
        let spec = spec(&mut table, file, name.as_ref(), &after, context);
        table.finish();
        Some(Self { name: name?, after, spec: spec.map(Arc::new) })
    }
}

/// Reads every key before giving up for want of one, so that each is checked and known.
fn spec(
    table: &mut Table<'_>,
    file: &Path,
    name: Option<&Name>,
    after: &[Name],
    context: &Context<'_>,
) -> Option<ModuleSpec> {
    let name = name.map(|name| name.text.as_str());
    let dir = file.parent().unwrap_or(file);
    let dir = dir.canonicalize().unwrap_or_else(|_| dir.to_owned());
    let install = name.and_then(|name| context.installs.of(name));
    let install_entry = install.map(|install| install.entry.clone());
    let install = install.map(|install| install.fields.clone()).unwrap_or_default();
    let auth = table.take("auth");
    let source_context = SourceContext {
        name: name.unwrap_or_default(),
        bundle: context.bundle,
        dir: &dir,
        env: context.env,
        idle_timeout: context.idle_timeout,
        state_dir: context.state_dir_of(name.unwrap_or_default()),
        has_secrets: auth.is_some() || !install.is_empty(),
    };
    let source = Source::read(table, source_context);
    let auth = auth.filter(|_| !source.as_ref().is_some_and(Source::is_replay));
    let declared = auth.and_then(|it| Declared::read(&it, name, context.installs));
    let (auth_field, auth) = declared.map(|it| (it.field, it.auth)).unzip();
    let (kind, slot, settings) = role(table);
    let webhook = table.take("webhook").and_then(|it| Webhook::read(&it));
    let connector = connector(table, source.as_ref(), context.report).map(Arc::new);
    table.take("protocol").and_then(|it| it.parse(protocol));
    let timeouts = context.timeouts.overridden_by(table);
    Some(ModuleSpec {
        name: name?.to_owned(),
        file: file.to_owned(),
        dir,
        kind,
        slot,
        source: source?,
        awaited_auth: auth.clone().and_then(Result::err),
        auth: auth.and_then(Result::ok),
        auth_field,
        after: after.iter().map(|name| name.text.clone()).collect(),
        timeouts,
        settings,
        install,
        install_entry,
        webhook,
        connector,
    })
}

/// The manifest that the file names, else a bundled module's own.
fn connector(table: &mut Table<'_>, source: Option<&Source>, report: &Report) -> Option<Connector> {
    let document = match (table.take("connector"), source) {
        (Some(path), _) => Document::read(&path.readable_file()?, report),
        (None, Some(Source::Local(Process { program: Program::Bundled(bundled), .. }))) => {
            let text = bundled.connector?;
            Document::of_text(Path::new(bundled.name), Ok(text.into()), report)
        }
        (None, _) => return None,
    };
    let problems = report.problem_count();
    Connector::read(&document).filter(|_| report.problem_count() == problems)
}

fn role(table: &mut Table<'_>) -> (Option<Kind>, Option<Slot>, BTreeMap<String, String>) {
    let kind = table.take("kind").map(|it| it.word::<Kind>());
    let (slot, settings) = (table.take("slot"), table.take("settings"));
    // A kind that could not be read may have been meant as `core`.
    if !matches!(kind, Some(Some(Kind::Core) | None)) {
        slot.iter().for_each(|it| it.refuse("applies only to `kind: core`"));
        settings.iter().for_each(|it| {
            it.refuse(
                "applies only to `kind: core`; other modules' settings go in the secrets file",
            );
        });
        return (kind.flatten(), None, BTreeMap::new());
    }
    let settings = settings.and_then(|it| it.entries()).unwrap_or_default();
    let settings = settings.iter().filter_map(|(key, it)| Some(((*key).into(), it.text()?.into())));
    (kind.flatten(), slot.and_then(|it| it.word()), settings.collect())
}

fn protocol(text: &str) -> Result<(), String> {
    if text.strip_suffix(".0").unwrap_or(text) == PROTOCOL_VERSION {
        return Ok(());
    }
    Err(format!("lf reads adapter protocol {PROTOCOL_VERSION}, not {}", quoted(text)))
}
