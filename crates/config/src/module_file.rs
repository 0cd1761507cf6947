//! Reads a module's `lf-external.yaml`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use lf_discovery::{Environment, Location};
use lf_protocol::{Field, Kind, PROTOCOL_VERSION, Slot, check_module_name};
use lf_yaml::{Document, Problem, Report, Table, Value, Variables, quoted};

use crate::auth::{DeclaredAuth, Webhook};
use crate::bundled::{Bundle, Bundled};
use crate::connector::Connector;
use crate::installs::Installs;
use crate::module::ModuleSpec;
use crate::order::{LocatedName, Node};
use crate::scalars::flag;
use crate::source::{Process, Program, Source, SourceContext};
use crate::supervision::{Supervision, Timeouts};

/// Keys of a Compose service or of an MCP client's file, and what takes their place.
const FOREIGN_KEYS: [(&str, &str); 10] = [
    ("args", "put them in `command`; for an MCP server, put both keys under `mcp`"),
    ("depends_on", "list the modules under `after`"),
    ("entrypoint", "put it at the start of `command`"),
    ("env_file", "put the variables in the .env beside lf.yaml, and name them under `passEnv`"),
    ("environment", "write `env`, as a mapping of `NAME: value`"),
    ("headers", "write `auth`; for an MCP server, put this key and `url` under `mcp`"),
    ("healthcheck", "write `health`"),
    ("image", "lf runs programs, so write `command`, or `url` for a running container"),
    ("mcpServers", "a module is one server, so put that server's keys under `mcp`"),
    ("working_dir", "a module runs in the folder of this file"),
];

/// What a module takes from its project.
pub(crate) struct ProjectContext<'a> {
    pub bundle: Bundle,
    pub location: &'a Location,
    pub timeouts: Timeouts,
    pub idle_timeout: Duration,
    pub installs: &'a Installs,
    pub env: &'a Environment,
    pub report: &'a Report,
}

impl ProjectContext<'_> {
    /// The spec of a bundled module that `core` names and that runs as a process.
    pub fn slot_module(&self, name: &str, bundled: &'static Bundled) -> ModuleSpec {
        let install = self.installs.of(bundled.name);
        let defaults = Supervision::read(|_| None, self.idle_timeout);
        let process = Process {
            program: Program::Bundled(bundled),
            env: BTreeMap::new(),
            pass_env: BTreeMap::new(),
            state_dir: self.state_dir_of(name),
            runtime: None,
            // The module's code is in `lf` itself, so there are no files to watch.
            supervision: Supervision { watch: Some(Vec::new()), ..defaults },
        };
        ModuleSpec {
            name: name.to_owned(),
            file: self.location.file.clone(),
            dir: self.location.root.clone(),
            kind: Some(Kind::Core),
            slot: bundled.slot(),
            source: Source::Local(process),
            auth: None,
            awaited_auth: None,
            auth_field: None,
            after: Vec::new(),
            timeouts: self.timeouts,
            settings: BTreeMap::new(),
            declared_settings: Vec::new(),
            install: install.map(|install| install.fields.clone()).unwrap_or_default(),
            install_entry: install.map(|install| install.entry.clone()),
            webhook: None,
            connector: None,
        }
    }

    fn state_dir_of(&self, module: &str) -> PathBuf {
        self.location.state_dir.join("externals").join(module)
    }
}

/// A module as far as its file could be read, for the checks that span files.
pub(crate) struct ModuleDraft {
    pub node: Node,
    pub spec: Option<Arc<ModuleSpec>>,
}

impl ModuleDraft {
    /// Returns `None` if not even the module's name can be read.
    pub fn read(file: &Path, context: &ProjectContext<'_>) -> Option<Self> {
        let is_secret = |name: &str| context.installs.is_secret_variable(name);
        let variables = context.env.variables().hiding(&is_secret);
        let document = Document::read(file, context.report).expanding(&variables);
        let Some(mut table) = document.table() else {
            let text = document.salvage("name", module_name)?.text;
            let name = LocatedName { text, place: Problem::in_file(file, "") };
            return Some(Self { node: Node::module(name, Vec::new()), spec: None });
        };
        let name = table.require_with("name", "the module's name", module_name);
        let after = LocatedName::read_list(table.take("after"));
        let spec = spec(&mut table, file, name.as_ref(), &after, &variables, context);
        table.finish_advising(&FOREIGN_KEYS);
        Some(Self { node: Node::module(name?, after), spec: spec.map(Arc::new) })
    }
}

fn module_name(value: &Value<'_>) -> Option<LocatedName> {
    let text = value.parse(|text| check_module_name(text).map(|()| text.to_owned()))?;
    Some(LocatedName { text, place: value.problem("") })
}

/// Takes every key before returning `None`, so that each is checked and none is called unknown.
fn spec(
    table: &mut Table<'_>,
    file: &Path,
    name: Option<&LocatedName>,
    after: &[LocatedName],
    variables: &Variables<'_>,
    context: &ProjectContext<'_>,
) -> Option<ModuleSpec> {
    let name = name.map(|name| name.text.as_str());
    let dir = file.parent().unwrap_or(file);
    let dir = dir.canonicalize().unwrap_or_else(|_| dir.to_owned());
    let install = name.and_then(|name| context.installs.of(name));
    let install_entry = install.map(|install| install.entry.clone());
    let install = install.map(|install| install.fields.clone()).unwrap_or_default();
    let auth = table.take("auth");
    let timeouts = context.timeouts.overridden_by(table);
    let source_context = SourceContext {
        name: name.unwrap_or_default(),
        bundle: context.bundle,
        dir: &dir,
        project_root: &context.location.root,
        env: context.env,
        variables,
        idle_timeout: context.idle_timeout,
        timeouts,
        state_dir: context.state_dir_of(name.unwrap_or_default()),
        has_secrets: auth.is_some() || !install.is_empty(),
    };
    let source = Source::read(table, source_context);
    let auth = auth.filter(|_| !source.as_ref().is_some_and(Source::is_replay));
    let bridge = source.as_ref().and_then(Source::bridge);
    let auth = auth.and_then(|value| match bridge {
        Some(_) => value.check(Err("does not reach an MCP server; under `mcp`, write \
             `headers: {Authorization: \"Bearer {install.token}\"}`")),
        None => Some(value),
    });
    let declared = auth.and_then(|value| {
        value.with_table(|auth| DeclaredAuth::read(auth, name, context.installs))
    });
    let (auth_field, auth) = declared.map(|declared| (declared.field, declared.auth)).unzip();
    let (kind, slot, settings) = role(table);
    let kind = kind.or(bridge.map(|_| Kind::Plugin));
    let (settings, mut declared_settings) = match settings {
        Some(list) if list.is_list() => (BTreeMap::new(), declared_settings(&list)),
        values => (values.as_ref().map(setting_values).unwrap_or_default(), Vec::new()),
    };
    declared_settings.extend(bridge.into_iter().flat_map(|bridge| bridge.settings.clone()));
    let webhook = table.nested("webhook", Webhook::read);
    let connector = connector(table, source.as_ref(), context.report).map(Arc::new);
    table.parse("protocol", protocol);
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
        declared_settings,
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
            Document::of_text(Path::new(bundled.name), text.into(), report)
        }
        (None, _) => return None,
    };
    let problems = report.problem_count();
    Connector::read(&document).filter(|_| report.problem_count() == problems)
}

/// The module's kind, and a core module's slot and `settings`.
fn role<'a>(table: &mut Table<'a>) -> (Option<Kind>, Option<Slot>, Option<Value<'a>>) {
    let kind = table.take("kind").map(|value| value.word::<Kind>());
    let (slot, settings) = (table.take("slot"), table.take("settings"));
    // A kind that could not be read may have been meant as `core`.
    if !matches!(kind, Some(Some(Kind::Core) | None)) {
        let rule = "applies only to `kind: core`";
        slot.iter().for_each(|slot| slot.refuse(rule));
        let advice = "other modules' settings go in the secrets file";
        settings.iter().for_each(|settings| settings.refuse(format!("{rule}; {advice}")));
        return (kind.flatten(), None, None);
    }
    // This slot belongs to Listen-Fire's engine. Like any core module that fills no slot, the
    // module is not started.
    let slot = slot.filter(|slot| slot.text().is_some_and(|name| name != "movements"));
    (kind.flatten(), slot.and_then(|value| value.word()), settings)
}

fn setting_values(mapping: &Value<'_>) -> BTreeMap<String, String> {
    let entries = mapping.entries().unwrap_or_default().into_iter();
    entries.filter_map(|(key, value)| Some((key.into(), value.setting()?.into()))).collect()
}

fn declared_settings(list: &Value<'_>) -> Vec<Field> {
    let mut fields = Vec::<Field>::new();
    for item in list.items() {
        let Some(field) = item.with_table(declared_setting) else { continue };
        if fields.iter().any(|other| other.name == field.name) {
            item.refuse(format!("{} is declared twice; keep one", quoted(&field.name)));
        }
        fields.push(field);
    }
    fields
}

fn declared_setting(table: &mut Table<'_>) -> Option<Field> {
    let name = table.require_with("name", "the setting's name", Value::text);
    let label = table.read("label", Value::text).map(str::to_owned);
    let secret = table.parse("secret", flag).unwrap_or(true);
    let optional = table.parse("optional", flag).unwrap_or(false);
    Some(Field { name: name?.into(), label, secret, optional })
}

fn protocol(text: &str) -> Result<()> {
    let is_known = text.strip_suffix(".0").unwrap_or(text) == PROTOCOL_VERSION;
    ensure!(is_known, "lf reads adapter protocol {PROTOCOL_VERSION}, not {}", quoted(text));
    Ok(())
}
