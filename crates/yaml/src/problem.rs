//! What is wrong with a project's files, and how it is shown.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fmt::{self, Display, Write};
use std::path::{Path, PathBuf};

use serde::{Serialize, Serializer};

/// One thing to fix. It displays as `file:line: key: message`, always on one line.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Problem {
    /// The file or folder at fault.
    #[serde(serialize_with = "as_text")]
    pub file: PathBuf,
    /// Counted from 1.
    pub line: Option<usize>,
    /// The path to the value, such as `auth.field` or `command[1]`.
    pub key: Option<String>,
    /// What is wrong, and what to do.
    pub message: String,
}

impl Problem {
    /// A problem with a file as a whole.
    pub fn in_file(file: &Path, message: impl Into<String>) -> Self {
        Self { file: file.to_owned(), line: None, key: None, message: message.into() }
    }

    /// The file `found` is not read, because it should be named as `wanted` is.
    pub fn misnamed(found: &Path, wanted: &Path) -> Self {
        let name = wanted.file_name().unwrap_or_default().display();
        Self::in_file(found, format!("lf reads only a file named {name}; rename this one"))
    }

    /// A problem with one key of a file, whose line is not known.
    pub fn at_key(file: &Path, key: &str, message: impl Into<String>) -> Self {
        Self { key: Some(key.into()), ..Self::in_file(file, message) }
    }
}

impl Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = self.line.map(|line| format!(":{line}")).unwrap_or_default();
        let key = self.key.as_ref().map(|key| format!(": {key}")).unwrap_or_default();
        for c in format!("{}{line}{key}: {}", short(&self.file), self.message).chars() {
            if c.is_control() { write!(f, "{}", c.escape_default())? } else { f.write_char(c)? }
        }
        Ok(())
    }
}

fn as_text<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&path.display())
}

/// Every problem found. They are displayed one to a line.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Problems(Vec<Problem>);

impl Problems {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// The problems, in the order shown.
    pub fn iter(&self) -> impl Iterator<Item = &Problem> {
        self.0.iter()
    }

    pub fn push(&mut self, problem: Problem) {
        self.0.push(problem);
    }
}

impl From<Problem> for Problems {
    fn from(problem: Problem) -> Self {
        Self(vec![problem])
    }
}

impl FromIterator<Problem> for Problems {
    fn from_iter<I: IntoIterator<Item = Problem>>(problems: I) -> Self {
        Self(problems.into_iter().collect())
    }
}

impl Display for Problems {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.iter().map(Problem::to_string).collect::<Vec<_>>().join("\n"))
    }
}

impl std::error::Error for Problems {}

/// A path as the user would type it: relative when it is below the working folder.
pub fn short(path: &Path) -> String {
    let cwd = std::env::current_dir().ok();
    let below = cwd.and_then(|cwd| path.strip_prefix(cwd).ok());
    below.filter(|below| !below.as_os_str().is_empty()).unwrap_or(path).display().to_string()
}

/// Text from a file in backticks, cut to a length that suits a message.
pub fn quoted(text: &str) -> String {
    match text.char_indices().nth(80) {
        Some((end, _)) => format!("`{}…`", &text[..end]),
        None => format!("`{text}`"),
    }
}

/// Collects the problems and notices of a project's files.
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

    /// Records something that the user should know, but that does not stop the project.
    pub fn notice(&self, notice: Problem) {
        self.notices.borrow_mut().push(notice.to_string());
    }

    pub(crate) fn ignored_engine_key(&self, key: &'static str) {
        self.engine_keys.borrow_mut().insert(key);
    }

    /// Returns the problems, sorted by file and line with the file `first` first, and the notices.
    pub fn finish(self, first: &Path) -> (Problems, Vec<String>) {
        let mut problems = self.problems.into_inner();
        problems.sort_by_cached_key(|fault| (fault.file != first, fault.file.clone(), fault.line));
        let mut notices = self.notices.into_inner();
        let ignored = Vec::from_iter(self.engine_keys.into_inner()).join(", ");
        if !ignored.is_empty() {
            notices.push(format!("ignoring keys meant for Listen-Fire's engine: {ignored}"));
        }
        (problems.into_iter().collect(), notices)
    }
}
