//! Each module's install and connections, from the secrets file and the environment.
//!
//! No message here holds a value: only the names of files, variables, entries and fields.

use std::collections::btree_map::Entry::{Occupied, Vacant};
use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use lf_base::Secret;
use lf_discovery::Environment;
use lf_yaml::{Document, Problem, Report, Value, Variables, file, short};

use crate::scalars::flag;

const VARIABLE_PREFIX: &str = "LF_SECRET__";
const HOST_SECRETS: [&str; 2] = ["LF_API_TOKEN", "LF_SECRETS_KEY"];
/// Every module inherits these, so naming one in the secrets file does not make it a secret.
const PUBLIC_VARIABLES: [&str; 5] = ["HOME", "LANG", "PATH", "TMPDIR", "TZ"];
/// The fields that `lf` or a bundled module reads as paths.
const PATH_FIELDS: [&str; 2] = ["overlay", "path"];

/// The entry that holds a module's secret and settings.
pub(crate) struct Install {
    pub entry: String,
    pub fields: BTreeMap<String, Secret>,
    line: Option<usize>,
}

pub(crate) struct Installs {
    pub file: PathBuf,
    pub connections: BTreeMap<String, Entry>,
    by_module: BTreeMap<String, Install>,
    /// The variables that the file names.
    variables: BTreeSet<String>,
}

/// A connection: who a call acts as at a module's provider.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub module: String,
    /// The declared credential that the entry fills. An entry that is also an install may omit it.
    pub credential: Option<String>,
    pub default: bool,
    pub fields: BTreeMap<String, Secret>,
}

/// An entry as written, before it is classified as an install, a connection or both.
#[derive(Default)]
struct RawEntry<'a> {
    line: Option<usize>,
    fields: BTreeMap<String, RawField<'a>>,
}

enum RawField<'a> {
    File(Value<'a>),
    Variable(&'a str),
}

impl Installs {
    pub fn read(state_dir: &Path, env: &Environment, report: &Report) -> Self {
        let named = env.path("LF_SECRETS_FILE");
        let file = named.clone().unwrap_or_else(|| state_dir.join("secrets.yaml"));
        refuse_if_exposed(&file, report);

        let is_expected = named.is_some() || file::is_present(&file);
        if !is_expected && let Some(found) = file::near_miss(&file) {
            report.problem(Problem::misnamed(&found, &file));
        }
        let variables = env.variables();
        let document = is_expected.then(|| Document::read(&file, report).expanding(&variables));
        let mut entries = document.as_ref().map(file_entries).unwrap_or_default();
        let mut installs = Self {
            file,
            connections: BTreeMap::new(),
            by_module: BTreeMap::new(),
            variables: named_variables(&entries, &variables),
        };
        installs.overlay_variables(&mut entries, env, report);
        for (name, entry) in entries {
            installs.add(name, entry, &variables, report);
        }
        installs
    }

    pub fn of(&self, module: &str) -> Option<&Install> {
        self.by_module.get(module)
    }

    /// Whether a variable holds one of the host's secrets, or a value of the secrets file.
    pub fn is_secret_variable(&self, name: &str) -> bool {
        name.starts_with(VARIABLE_PREFIX)
            || HOST_SECRETS.contains(&name)
            || (self.variables.contains(name) && !PUBLIC_VARIABLES.contains(&name))
    }

    /// Points out a secrets file that lies beside `lf.yaml` while the state folder has none.
    pub fn notice_misplaced(&self, root: &Path, report: &Report) {
        if !file::is_present(&self.file)
            && let Some(found) = file::near_miss(&root.join("secrets.yaml"))
        {
            let message = format!("not read; if it is for lf, move it to {}", short(&self.file));
            report.notice(Problem::in_file(&found, message));
        }
    }

    pub fn notice_unused(&self, is_module: impl Fn(&str) -> bool, report: &Report) {
        for (_, install) in self.by_module.iter().filter(|(module, _)| !is_module(module)) {
            let message = "not used; its module is not the `name` of any in this project";
            report.notice(problem(&self.file, &install.entry, install.line, message));
        }
    }

    fn overlay_variables<'a>(
        &self,
        entries: &mut BTreeMap<String, RawEntry<'a>>,
        env: &'a Environment,
        report: &Report,
    ) {
        for (variable, value) in &env.vars {
            let Some(names) = variable.strip_prefix(VARIABLE_PREFIX) else { continue };
            let names = names.split_once("__").filter(|(a, b)| !a.is_empty() && !b.is_empty());
            let refuse = |message| report.problem(problem(&self.file, variable, None, message));
            match (names, value.to_str()) {
                (Some((entry, field)), Some(value)) => {
                    let entry = entries.entry(entry.to_lowercase()).or_default();
                    entry.fields.insert(field.to_lowercase(), RawField::Variable(value));
                }
                (None, _) => {
                    refuse("rename this environment variable to LF_SECRET__<ENTRY>__<FIELD>")
                }
                (_, None) => refuse("this environment variable is not UTF-8 text"),
            }
        }
    }

    fn add(
        &mut self,
        entry: String,
        RawEntry { line, mut fields }: RawEntry<'_>,
        variables: &Variables<'_>,
        report: &Report,
    ) {
        let refuse = |message: &str| report.problem(problem(&self.file, &entry, line, message));
        let [external, module] = ["external", "module"].map(|key| fields.remove(key)?.text());
        let (credential, default) = (fields.remove("credential"), fields.remove("default"));
        let Some(owner) = external.or(module) else {
            if credential.is_some() {
                refuse("`module` is missing; name the module that this credential is for");
            }
            return;
        };
        if module.is_some_and(|module| module != owner) {
            refuse("`module` and `external` differ; keep one");
        }
        let secret = |(name, raw): (String, RawField<'_>)| {
            let mut text = raw.text()?.to_owned();
            if PATH_FIELDS.contains(&name.as_str()) && text.starts_with("~/") {
                text = variables.tilde(&text).map_err(|error| refuse(&error.to_string())).ok()?;
            }
            Some((name, Secret::new(text)))
        };
        let fields: BTreeMap<_, _> = fields.into_iter().filter_map(secret).collect();
        let credential = credential.and_then(RawField::text).map(str::to_owned);
        let is_install = external.is_some() || credential.is_none();
        if external.is_some() || credential.is_some() {
            let default = default.and_then(RawField::text).map_or(Ok(false), flag);
            let default =
                default.map_err(|_| refuse("`default` must be `true` or `false`")) == Ok(true);
            let connection =
                Entry { module: owner.to_owned(), credential, default, fields: fields.clone() };
            self.connections.insert(entry.clone(), connection);
        }
        if !is_install {
            return;
        }
        match self.by_module.entry(owner.to_owned()) {
            Vacant(slot) => drop(slot.insert(Install { entry, fields, line })),
            Occupied(first) => {
                let first = &first.get().entry;
                refuse(&format!("`{first}` is already this module's install; merge the two"));
            }
        }
    }
}

fn problem(file: &Path, key: &str, line: Option<usize>, message: &str) -> Problem {
    Problem { line, ..Problem::at_key(file, key, message) }
}

/// Looks up an entry's field. A lower-case name wins, since the environment's fields have those.
pub fn field<'a>(fields: &'a BTreeMap<String, Secret>, name: &str) -> Option<&'a Secret> {
    fields.get(&name.to_lowercase()).or_else(|| fields.get(name))
}

impl<'a> RawField<'a> {
    fn text(self) -> Option<&'a str> {
        match self {
            Self::File(value) => value.secret(),
            Self::Variable(text) => Some(text),
        }
    }
}

fn file_entries<'a>(document: &'a Document<'a>) -> BTreeMap<String, RawEntry<'a>> {
    let entries = document.table().map(|table| table.into_entries()).unwrap_or_default();
    let raw = |(name, value): (&str, Value<'a>)| {
        let fields = value.entries()?.into_iter();
        let fields = fields.map(|(name, value)| (name.to_owned(), RawField::File(value))).collect();
        Some((name.to_owned(), RawEntry { line: value.line(), fields }))
    };
    entries.into_iter().filter(|(name, _)| !name.starts_with("x-")).filter_map(raw).collect()
}

fn named_variables(
    entries: &BTreeMap<String, RawEntry<'_>>,
    variables: &Variables<'_>,
) -> BTreeSet<String> {
    let texts =
        entries.values().flat_map(|entry| entry.fields.values()).filter_map(|field| match field {
            RawField::File(value) if !value.is_list() && !value.is_mapping() => value.written(),
            _ => None,
        });
    texts.flat_map(|text| variables.names_in_secret(text)).map(String::from).collect()
}

/// Refuses a file that other users can read or write. The group is trusted, because service
/// managers and orchestrators share secrets through it.
fn refuse_if_exposed(file: &Path, report: &Report) {
    let Ok(metadata) = file.metadata() else { return };
    let mode = metadata.permissions().mode() & 0o777;
    if metadata.is_file() && mode & 0o006 != 0 {
        let verb = if mode & 0o004 != 0 { "read" } else { "change" };
        let fix = shell_words::join(["chmod", "600", &short(file)]);
        let message = format!("others can {verb} it (mode {mode:04o}); run `{fix}`");
        report.problem(Problem::in_file(file, message));
    }
}
