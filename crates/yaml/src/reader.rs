//! Takes typed values from a YAML file, reporting what does not fit and carrying on.
//!
//! A method that returns `None` for a value that is there has already reported why. Taking a key
//! from a [`Table`] is all that makes the key known, so a new key is one line where it is used.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fmt::Display;
use std::path::{Path, PathBuf};

use lf_base::suggest;
use lf_protocol::{Address, Origin};
use serde::de::value::StrDeserializer;
use serde::de::{self, DeserializeOwned};

use super::parse::{Content, Flaw, Node};
use super::problem::{Problem, Problems, quoted, short};
use super::{file, parse};

/// Keys of Listen-Fire's engine, passed over so that its projects load.
pub const ENGINE_KEYS: [&str; 8] = [
    "engine",
    "movements",
    "user",
    "pollEvery",
    "resolveEvery",
    "resendWindow",
    "listenScopeLimit",
    "trusted",
];

/// Collects what there is to say about a project's files.
#[derive(Default)]
pub struct Report {
    problems: RefCell<Vec<Problem>>,
    notices: RefCell<Vec<String>>,
    engine_keys: RefCell<BTreeSet<&'static str>>,
}

impl Report {
    pub fn problem(&self, problem: Problem) {
        self.problems.borrow_mut().push(problem);
    }

    pub fn problem_count(&self) -> usize {
        self.problems.borrow().len()
    }

    /// Something worth knowing that does not stop the project.
    pub fn notice(&self, notice: Problem) {
        self.notices.borrow_mut().push(notice.to_string());
    }

    /// The problems by file and line, starting with the file `first`; and the notices.
    pub fn finish(self, first: &Path) -> (Problems, Vec<String>) {
        let mut problems = self.problems.into_inner();
        problems.sort_by_cached_key(|it| (it.file != first, it.file.clone(), it.line));
        let mut notices = self.notices.into_inner();
        let ignored = Vec::from_iter(self.engine_keys.into_inner()).join(", ");
        if !ignored.is_empty() {
            notices.push(format!("ignoring keys meant for Listen-Fire's engine: {ignored}"));
        }
        (problems.into_iter().collect(), notices)
    }
}

/// One YAML file.
pub struct Document<'a> {
    file: PathBuf,
    report: &'a Report,
    text: String,
    root: Option<Node>,
}

impl<'a> Document<'a> {
    pub fn read(file: &Path, report: &'a Report) -> Self {
        Self::of_text(file, file::read(file), report)
    }

    /// `file` is only what its problems are filed under.
    pub fn of_text(file: &Path, text: Result<String, String>, report: &'a Report) -> Self {
        let report_flaw = |Flaw { line, key, message }| {
            report.problem(Problem { file: file.to_owned(), line, key, message });
        };
        let mut document = Self { file: file.to_owned(), report, text: String::new(), root: None };
        match text {
            Ok(text) => {
                let (root, flaws) = match parse::parse(&text) {
                    Ok((root, flaws)) => (Some(root), flaws),
                    Err(flaw) => (None, vec![flaw]),
                };
                flaws.into_iter().for_each(report_flaw);
                (document.text, document.root) = (text, root);
            }
            Err(message) => report.problem(Problem::in_file(file, message)),
        }
        document
    }

    /// The top-level mapping, unless the file is too broken to have one.
    pub fn table(&self) -> Option<Table<'_>> {
        let node = self.root.as_ref()?;
        Value { document: self, node, key: String::new(), line: node.line }.table()
    }

    /// The text of a top-level key in a file that has no [`table`](Self::table), if the key's own
    /// line makes sense.
    pub fn salvage(&self, key: &str) -> Option<String> {
        let line = self.text.lines().find(|line| {
            let name = line.split_once(':').map(|(name, _)| name.trim_end());
            name.is_some_and(|name| name.trim_matches(['"', '\'']) == key)
        })?;
        let Content::Map(mut entries) = parse::parse(line).ok()?.0.content else { return None };
        let Content::Text(text) = entries.pop()?.1.content else { return None };
        Some(text)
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
        Problem { file, line: self.line, key, message: message.to_string() }
    }

    pub fn refuse(&self, message: impl Display) {
        self.document.report.problem(self.problem(message));
    }

    /// Reports the error, if there is one, at this value.
    pub fn check<T>(&self, result: Result<T, impl Display>) -> Option<T> {
        result.map_err(|error| self.refuse(error)).ok()
    }

    /// A scalar exactly as typed.
    pub fn text(&self) -> Option<&'a str> {
        match &self.node.content {
            Content::Text(text) if text.contains('\0') => self.check(Err("holds a NUL byte")),
            Content::Text(text) => Some(text),
            // Only in a list, where `~` and `null` are arguments like any other.
            Content::Null(text) if !text.is_empty() => Some(text),
            _ => self.mismatch("a single value"),
        }
    }

    pub fn parse<T, E: Display>(&self, parse: impl FnOnce(&'a str) -> Result<T, E>) -> Option<T> {
        self.check(parse(self.text()?))
    }

    /// One of an enum's words, as serde spells them.
    pub fn word<T: DeserializeOwned>(&self) -> Option<T> {
        self.parse(|text| T::deserialize(StrDeserializer::<UnknownWord>::new(text)))
    }

    /// A path, taken from the folder that the file is in.
    pub fn path(&self) -> Option<PathBuf> {
        let folder = self.document.file.parent()?;
        self.parse(|text| match text {
            "" => Err("the path is empty"),
            _ => Ok(folder.join(text).components().collect()),
        })
    }

    /// An address, with a socket's path taken from the folder that the file is in.
    pub fn address(&self) -> Option<Address> {
        let mut address = self.parse(str::parse::<Address>)?;
        if let Origin::Unix(socket) = &mut address.origin {
            *socket = self.document.file.parent()?.join(&socket).components().collect();
        }
        Some(address)
    }

    /// Any value, as the JSON that it stands for.
    pub fn json(&self) -> serde_json::Value {
        self.node.json()
    }

    /// The path of a file that can be read now.
    pub fn readable_file(&self) -> Option<PathBuf> {
        let path = self.path()?;
        self.check(file::open(&path).map_err(|e| format!("cannot read {}: {e}", short(&path))))?;
        Some(path)
    }

    pub fn is_mapping(&self) -> bool {
        matches!(self.node.content, Content::Map(_))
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

    /// A mapping whose keys are the user's to choose, less the keys that have no value.
    pub fn entries(&self) -> Option<Vec<(&'a str, Self)>> {
        self.table().map(Table::into_entries)
    }

    /// A mapping whose keys are ours.
    pub fn table(&self) -> Option<Table<'a>> {
        let entries = match &self.node.content {
            Content::Map(entries) => entries.as_slice(),
            Content::Null(_) => &[],
            _ => return self.mismatch("a mapping (`key: value`)"),
        };
        Some(Table { value: self.clone(), entries, known: Vec::new() })
    }

    fn child(&self, key: String, node: &'a Node) -> Self {
        Self { document: self.document, node, key, line: node.line.or(self.line) }
    }

    fn mismatch<T>(&self, expected: &str) -> Option<T> {
        let found = match self.node.content {
            Content::Null(_) => "nothing",
            Content::Text(_) => "a single value",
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

/// A mapping that remembers which keys were asked for, in order to refuse the rest.
pub struct Table<'a> {
    value: Value<'a>,
    entries: &'a [(String, Node)],
    known: Vec<&'static str>,
}

impl<'a> Table<'a> {
    /// The value of `key`. A key with no value is absent.
    pub fn take(&mut self, key: &'static str) -> Option<Value<'a>> {
        if !self.known.contains(&key) {
            self.known.push(key);
        }
        let (_, node) = self.entries.iter().find(|(name, node)| name == key && has_value(node))?;
        Some(self.entry(key, node))
    }

    /// As [`take`](Self::take), reporting its absence. `what` says what to put there.
    pub fn require(&mut self, key: &'static str, what: &str) -> Option<Value<'a>> {
        let value = self.take(key);
        if value.is_none() {
            self.refuse(format!("`{key}` is missing; add {what}"));
        }
        value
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

    /// Refuses every key that was not taken, but for the engine's at the top of a file.
    pub fn finish(self) {
        let is_top_level = self.value.key.is_empty();
        self.refuse_unknown(if is_top_level { &ENGINE_KEYS } else { &[] });
    }

    /// For a file that Listen-Fire's engine never read.
    pub fn finish_strictly(self) {
        self.refuse_unknown(&[]);
    }

    fn refuse_unknown(self, engine_keys: &[&'static str]) {
        for (key, node) in self.entries {
            if let Some(key) = engine_keys.iter().find(|engine| *engine == key) {
                self.value.document.report.engine_keys.borrow_mut().insert(key);
            } else if !self.known.contains(&key.as_str()) && !key.starts_with("x-") {
                let hint = suggest::hint(key, &self.known);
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
