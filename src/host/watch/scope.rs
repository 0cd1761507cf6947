//! Which files matter, and what a change to them calls for. Free of I/O.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use lf_config::{ModuleSpec, Program, Source};

use super::pattern::Pattern;

/// Modules whose files have changed, each with the first such file.
pub type Edits = BTreeMap<String, PathBuf>;

#[derive(Default)]
pub struct Scope {
    /// Folders in which nothing is heard, whatever names it.
    pub deaf: Vec<PathBuf>,
    /// What a reload reads.
    pub config: Vec<Pattern>,
    /// What each module runs.
    pub code: Vec<(String, Pattern)>,
    /// The files of modules that cannot be read yet. A change there only has the scope drawn anew.
    pub unclaimed: Vec<Pattern>,
}

#[derive(Debug, Default, PartialEq)]
pub struct Meaning {
    /// A file that calls for a reload.
    pub reload: Option<PathBuf>,
    pub edits: Edits,
}

impl Scope {
    pub fn add_module(&mut self, spec: &ModuleSpec) {
        let Source::Local(process) = &spec.source else { return };
        let dir = &spec.dir;
        let patterns = match (&process.supervision.watch, &process.program) {
            (Some(globs), _) => globs.iter().map(|glob| Pattern::glob(dir, glob)).collect(),
            (None, Program::Command { program, .. }) => {
                vec![Some(Pattern::sources(dir)), Pattern::program(dir, program)]
            }
            (None, Program::Bundled(_) | Program::Script(_)) => vec![Some(Pattern::sources(dir))],
            (None, Program::Replay { file, .. }) => {
                vec![Pattern::program(dir, &file.to_string_lossy())]
            }
        };
        self.code.extend(patterns.into_iter().flatten().map(|it| (spec.name.clone(), it)));
    }

    /// The configuration's come first, so that they are watched even if watches run out.
    pub fn patterns(&self) -> impl Iterator<Item = &Pattern> {
        let code = self.code.iter().map(|(_, pattern)| pattern);
        self.config.iter().chain(code).chain(&self.unclaimed)
    }

    pub fn hears(&self, path: &Path) -> bool {
        !self.deaf.iter().any(|folder| path.starts_with(folder))
    }

    /// Whether an event at `path` may have changed a file that matters.
    pub fn concerns(&self, path: &Path, may_be_folder: bool) -> bool {
        let leads_to = |pattern: &Pattern| pattern.enters(path) || pattern.base.starts_with(path);
        self.hears(path)
            && self.patterns().any(|it| it.matches(path) || (may_be_folder && leads_to(it)))
    }

    /// A file of configuration is never also code: the reload alone says what it has changed.
    pub fn meaning<'a>(&self, changed: impl IntoIterator<Item = &'a Path>) -> Meaning {
        let mut meaning = Meaning::default();
        for file in changed.into_iter().filter(|file| self.hears(file)) {
            if self.config.iter().any(|pattern| pattern.matches(file)) {
                meaning.reload.get_or_insert_with(|| file.into());
                continue;
            }
            for (module, _) in self.code.iter().filter(|(_, pattern)| pattern.matches(file)) {
                meaning.edits.entry(module.clone()).or_insert_with(|| file.into());
            }
        }
        meaning
    }
}
