//! Takes typed values from a YAML file, reporting what does not fit and carrying on.
//!
//! A method that returns `None` for a value that is there has already reported why. Taking a key
//! from a [`Table`] is all that makes the key known, so a new key is one line where it is used.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use lf_base::suggest;
use lf_protocol::{Address, Origin};
use serde::de::value::StrDeserializer;
use serde::de::{self, DeserializeOwned};
use serde_json::Value as Json;

use super::parse::{Content, Flaw, Node};
use super::problem::{Problem, Report, quoted, short};
use super::variables::Variables;
use super::{file, parse};

/// Keys of Listen-Fire's engine, by their paths. They are ignored so that its projects load.
pub const ENGINE_KEYS: &[&str] = &[
    "core.movements",
    "engine",
    "loopDepth",
    "loopWindow",
    "movements",
    "user",
    "resolveEvery",
    "listenScopeLimit",
    "trusted",
];

/// One YAML file.
pub struct Document<'a> {
    file: PathBuf,
    report: &'a Report,
    text: String,
    root: Node,
    is_parsed: bool,
    variables: Option<&'a Variables<'a>>,
}

impl<'a> Document<'a> {
    pub fn read(file: &Path, report: &'a Report) -> Self {
        match file::read(file) {
            Ok(text) => Self::of_text(file, text, report),
            Err(error) => {
                report.problem(Problem::in_file(file, format!("{error:#}")));
                Self::unparsed(file, String::new(), report)
            }
        }
    }

    /// Parses `text`. Problems are reported under the name `file`, which is not opened.
    pub fn of_text(file: &Path, text: String, report: &'a Report) -> Self {
        let document = Self::unparsed(file, text, report);
        let (document, flaws) = match parse::parse(&document.text) {
            Ok((root, flaws)) => (Self { root, is_parsed: true, ..document }, flaws),
            Err(flaw) => (document, vec![flaw]),
        };
        for Flaw { line, key, message } in flaws {
            report.problem(Problem { file: file.to_owned(), line: Some(line), key, message });
        }
        document
    }

    /// Reads `json` as if it were the contents of `file`, which is not opened.
    pub fn of_json(file: &Path, json: &Json, report: &'a Report) -> Self {
        let empty = Self::unparsed(file, String::new(), report);
        Self { root: Node::of_json(json), is_parsed: true, ..empty }
    }

    fn unparsed(file: &Path, text: String, report: &'a Report) -> Self {
        let root = Node::default();
        Self { file: file.to_owned(), report, text, root, is_parsed: false, variables: None }
    }

    /// Expands `variables` in each value that is read. Otherwise `$` and `~` are plain text.
    pub fn expanding(self, variables: &'a Variables<'a>) -> Self {
        Self { variables: Some(variables), ..self }
    }

    /// The top-level mapping, unless the file is too broken to have one.
    pub fn table(&self) -> Option<Table<'_>> {
        self.is_parsed.then(|| self.root())?.table()
    }

    /// A mapping with no keys, from which a broken file's defaults can be read.
    pub fn empty_table(&self) -> Table<'_> {
        self.root().empty_table()
    }

    pub fn root(&self) -> Value<'_> {
        Value { document: self, node: &self.root, key: String::new(), line: self.root.line }
    }

    /// Reads a top-level key from its own line, for a file too broken to have a
    /// [`table`](Self::table).
    pub fn salvage<T>(&self, key: Key, read: impl FnOnce(&Value<'_>) -> Option<T>) -> Option<T> {
        let line = self.text.lines().find(|line| {
            let name = line.split_once(':').map(|(name, _)| name.trim_end());
            name.is_some_and(|name| name.trim_matches(['"', '\'']) == key)
        })?;
        let ignored_report = Report::default();
        let document = Document::of_text(&self.file, line.to_owned(), &ignored_report);
        let document = Document { variables: self.variables, ..document };
        read(&document.table()?.take(key)?)
    }
}

/// A value, and where it is.
#[derive(Clone)]
pub struct Value<'a> {
    document: &'a Document<'a>,
    node: &'a Node,
    key: String,
    line: Option<usize>,
}

impl<'a> Value<'a> {
    pub fn line(&self) -> Option<usize> {
        self.line
    }

    /// A problem located at this value, not yet reported.
    pub fn problem(&self, message: impl Display) -> Problem {
        let key = Some(self.key.clone()).filter(|key| !key.is_empty());
        let file = self.document.file.clone();
        Problem { file, line: self.line, key, message: format!("{message:#}") }
    }

    pub fn refuse(&self, message: impl Display) {
        self.document.report.problem(self.problem(message));
    }

    /// Reports the error, if there is one, at this value.
    pub fn check<T>(&self, result: Result<T, impl Display>) -> Option<T> {
        result.map_err(|error| self.refuse(error)).ok()
    }

    /// A scalar, with its variables expanded.
    pub fn text(&self) -> Option<&'a str> {
        self.expanded(self.written()?, Variables::expand)
    }

    /// A scalar that is expanded only if the whole of it names a variable.
    pub fn secret(&self) -> Option<&'a str> {
        self.expanded(self.written()?, |variables, text| {
            let secret = variables.secret(text)?;
            if variables.is_doubtful_secret(text) {
                let message = "its `${` is kept as text, since only a whole value expands in this \
                               file; write `$${` if that is meant";
                self.document.report.notice(self.problem(message));
            }
            Ok(secret)
        })
    }

    /// A scalar that a program is given as a setting, with its variables and `~` expanded.
    pub fn setting(&self) -> Option<&'a str> {
        self.expanded(self.written()?, Variables::assignment)
    }

    fn expanded(
        &self,
        text: &'a str,
        expand: impl FnOnce(&Variables<'a>, &str) -> Result<String>,
    ) -> Option<&'a str> {
        let Some(variables) = self.document.variables else { return Some(text) };
        self.node.expanded.get_or_init(|| self.check(expand(variables, text))).as_deref()
    }

    /// A scalar exactly as typed.
    pub fn written(&self) -> Option<&'a str> {
        match &self.node.content {
            Content::Text { text, .. } if text.contains('\0') => {
                self.check(Err("holds a NUL byte"))
            }
            Content::Text { text, .. } => Some(text),
            // This happens only in a list, where `~` and `null` are ordinary arguments.
            Content::Null(text) if !text.is_empty() => Some(text),
            _ => self.mismatch("a single value"),
        }
    }

    pub fn parse<T, E: Display>(&self, parse: impl FnOnce(&'a str) -> Result<T, E>) -> Option<T> {
        self.check(parse(self.text()?))
    }

    /// Reads a variant of an enum, by its serde name.
    pub fn word<T: DeserializeOwned>(&self) -> Option<T> {
        self.parse(|text| T::deserialize(StrDeserializer::<UnknownWord>::new(text)))
    }

    /// A path, taken from the folder that the file is in. `~` is the home folder.
    pub fn path(&self) -> Option<PathBuf> {
        self.parse(|text| self.resolve(text))
    }

    /// An address, with a socket's path read as [`path`](Self::path) does.
    pub fn address(&self) -> Option<Address> {
        let mut address = self.parse(str::parse::<Address>)?;
        if let Origin::Unix(socket) = &mut address.origin {
            *socket = self.check(self.resolve(&socket.to_string_lossy()))?;
        }
        Some(address)
    }

    fn resolve(&self, path: &str) -> Result<PathBuf> {
        ensure!(!path.is_empty(), "the path is empty");
        let path = self.document.variables.map_or(Ok(path.into()), |known| known.tilde(path))?;
        Ok(self.document.file.with_file_name("").join(path).components().collect())
    }

    /// Any value, as the JSON that it stands for.
    pub fn json(&self) -> Json {
        self.to_json(|_, _| true)
    }

    /// As [`json`](Self::json), for a value of no declared type. What JSON would spell another way
    /// as a number, such as `1.10`, `+44` or `12e3`, may be an id, and stays text.
    pub fn untyped_json(&self) -> Json {
        self.to_json(|number, text| number == text)
    }

    fn to_json(&self, is_number: fn(&str, &str) -> bool) -> Json {
        match &self.node.content {
            Content::Null(_) => Json::Null,
            Content::Text { text, is_plain } => (is_plain.then(|| parse::typed(text)).flatten())
                .filter(|typed| typed.is_boolean() || is_number(&typed.to_string(), text))
                .unwrap_or_else(|| self.expanded(text, Variables::expand).into()),
            Content::List(_) => self.items().iter().map(|item| item.to_json(is_number)).collect(),
            Content::Map(_) => {
                let entries = self.table().into_iter().flat_map(Table::into_all_entries);
                entries.map(|(key, value)| (key, value.to_json(is_number))).collect()
            }
        }
    }

    /// The path of a file that can be read now.
    pub fn readable_file(&self) -> Option<PathBuf> {
        let path = self.path()?;
        let opened = file::open(&path).with_context(|| format!("cannot read {}", short(&path)));
        self.check(opened).map(|_| path)
    }

    pub fn is_mapping(&self) -> bool {
        matches!(self.node.content, Content::Map(_))
    }

    /// Whether nothing is written, not even `null` or `""`.
    pub fn is_blank(&self) -> bool {
        matches!(&self.node.content, Content::Null(text) if text.is_empty())
    }

    /// Whether the value is `null` or `~`, or is blank.
    pub fn is_null(&self) -> bool {
        !has_value(self.node)
    }

    pub fn is_list(&self) -> bool {
        matches!(self.node.content, Content::List(_))
    }

    /// A list's items. Any other value stands for a list of one.
    pub fn items(&self) -> Vec<Self> {
        let Content::List(items) = &self.node.content else { return vec![self.clone()] };
        let item = |(index, node)| self.child(format!("{}[{index}]", self.key), node);
        items.iter().enumerate().map(item).collect()
    }

    /// Parses each of the [`items`](Self::items), and leaves out those that it reports.
    pub fn parse_items<T, E: Display>(&self, parse: impl Fn(&'a str) -> Result<T, E>) -> Vec<T> {
        self.items().iter().filter_map(|item| item.parse(&parse)).collect()
    }

    /// A mapping whose keys the user chooses. Keys without a value are left out.
    pub fn entries(&self) -> Option<Vec<(&'a str, Self)>> {
        self.table().map(Table::into_entries)
    }

    /// A mapping whose keys `lf` defines.
    pub fn table(&self) -> Option<Table<'a>> {
        let entries = match &self.node.content {
            Content::Map(entries) => &entries[..],
            Content::Null(_) => &[],
            _ => return self.mismatch("a mapping (`key: value`)"),
        };
        Some(Table { value: self.clone(), entries, known: Vec::new() })
    }

    /// A mapping with no keys in this value's place, from which defaults can be read.
    pub fn empty_table(&self) -> Table<'a> {
        Table { value: self.clone(), entries: &[], known: Vec::new() }
    }

    /// Reads a mapping with `read`, and then refuses the keys that it did not take.
    pub fn with_table<T>(&self, read: impl FnOnce(&mut Table<'a>) -> Option<T>) -> Option<T> {
        let mut table = self.table()?;
        let read = read(&mut table);
        table.finish();
        read
    }

    fn child(&self, key: String, node: &'a Node) -> Self {
        Self { document: self.document, node, key, line: node.line.or(self.line) }
    }

    fn mismatch<T>(&self, expected: &str) -> Option<T> {
        let found = match self.node.content {
            Content::Null(_) => "nothing",
            Content::Text { .. } => "a single value",
            Content::List(_) => "a list",
            Content::Map(_) => "a mapping",
        };
        self.check(Err(format!("expected {expected}, found {found}")))
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct UnknownWord(String);

impl de::Error for UnknownWord {
    fn custom<T: Display>(message: T) -> Self {
        Self(message.to_string())
    }

    fn unknown_variant(word: &str, words: &'static [&'static str]) -> Self {
        Self(format!("unknown value {}; {}", quoted(word), suggest::hint(word, words)))
    }
}

/// A key that `lf` defines.
type Key = &'static str;

/// A mapping that remembers which keys were asked for, in order to refuse the rest.
pub struct Table<'a> {
    value: Value<'a>,
    entries: &'a [(String, Node)],
    known: Vec<Key>,
}

impl<'a> Table<'a> {
    /// The value of `key`. A key with no value is absent.
    pub fn take(&mut self, key: Key) -> Option<Value<'a>> {
        if !self.known.contains(&key) {
            self.known.push(key);
        }
        let (_, node) = self.entries.iter().find(|(name, node)| name == key && has_value(node))?;
        Some(self.entry(key, node))
    }

    /// As [`take`](Self::take), reporting its absence. `what` says what to put there.
    pub fn require(&mut self, key: Key, what: &str) -> Option<Value<'a>> {
        self.take(key).or_else(|| {
            self.refuse(format!("`{key}` is missing; add {what}"));
            None
        })
    }

    /// Takes `key` and reads its value with `read`.
    pub fn read<T>(&mut self, key: Key, read: impl FnOnce(&Value<'a>) -> Option<T>) -> Option<T> {
        read(&self.take(key)?)
    }

    /// Takes `key` and reads its value as [`Value::with_table`] does.
    pub fn nested<T>(&mut self, key: Key, read: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        self.take(key)?.with_table(read)
    }

    /// Takes `key` and parses its text.
    pub fn parse<T, E: Display>(
        &mut self,
        key: Key,
        parse: impl FnOnce(&'a str) -> Result<T, E>,
    ) -> Option<T> {
        self.take(key)?.parse(parse)
    }

    /// Requires `key` and reads its value with `read`.
    pub fn require_with<T>(
        &mut self,
        key: Key,
        what: &str,
        read: impl FnOnce(&Value<'a>) -> Option<T>,
    ) -> Option<T> {
        read(&self.require(key, what)?)
    }

    /// Reports a problem with the mapping as a whole.
    pub fn refuse(&self, message: impl Display) {
        let line = self.value.line.filter(|_| !self.value.key.is_empty());
        self.value.document.report.problem(Problem { line, ..self.value.problem(message) });
    }

    /// The keys that have a value, whatever they are.
    pub fn into_entries(self) -> Vec<(&'a str, Value<'a>)> {
        let entries = self.entries.iter().filter(|(_, node)| has_value(node));
        entries.map(|(key, node)| (key.as_str(), self.entry(key, node))).collect()
    }

    /// Every key, with a value or without.
    pub fn into_all_entries(self) -> Vec<(&'a str, Value<'a>)> {
        self.entries.iter().map(|(key, node)| (key.as_str(), self.entry(key, node))).collect()
    }

    /// Refuses every key that was not taken, except the engine's keys.
    pub fn finish(self) {
        self.refuse_unknown(ENGINE_KEYS, &[]);
    }

    /// As [`finish`](Self::finish) for the top of a file, with advice for some of the unknown keys.
    pub fn finish_advising(self, advice: &[(Key, &str)]) {
        self.refuse_unknown(ENGINE_KEYS, advice);
    }

    /// As [`finish`](Self::finish), but refuses the engine's keys too.
    pub fn finish_strictly(self) {
        self.refuse_unknown(&[], &[]);
    }

    fn refuse_unknown(self, engine_keys: &[Key], advice: &[(Key, &str)]) {
        for (key, node) in self.entries {
            let path = parse::key_path(&self.value.key, key);
            if let Some(key) = engine_keys.iter().find(|engine| **engine == path) {
                self.value.document.report.ignored_engine_key(key);
            } else if !self.known.contains(&key.as_str()) && !key.starts_with("x-") {
                let advice = advice.iter().find(|(known, _)| known == key);
                let hint = advice
                    .map_or_else(|| suggest::hint(key, &self.known), |(_, hint)| (*hint).into());
                self.entry(key, node).refuse(format!("unknown key; {hint}"));
            }
        }
    }

    fn entry(&self, key: &str, node: &'a Node) -> Value<'a> {
        self.value.child(parse::key_path(&self.value.key, key), node)
    }
}

fn has_value(node: &Node) -> bool {
    !matches!(node.content, Content::Null(_))
}
