//! Which files matter, and what a change to them calls for. Free of I/O.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use lf_config::{ModuleSpec, ProcessSpec, Program, Source};

use super::pattern::Pattern;

/// Modules whose files have changed, each with the first such file.
pub type Edits = BTreeMap<String, PathBuf>;

#[derive(Default)]
pub struct Scope {
    /// Folders that are never watched, even if a pattern names them.
    pub excluded: Vec<PathBuf>,
    /// What a reload reads.
    pub config: Vec<Pattern>,
    /// What each module and process runs.
    pub code: Vec<(String, Pattern)>,
    /// The files of modules that cannot be read yet. A change there only rebuilds the scope.
    pub unclaimed: Vec<Pattern>,
}

/// What a set of changed files calls for.
#[derive(Debug, Default, PartialEq)]
pub struct Changes {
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
            (None, Program::Bridge(bridge)) => {
                let program =
                    bridge.server.first().and_then(|program| Pattern::program(dir, program));
                vec![Some(Pattern::sources(dir)), program]
            }
            (None, Program::Bundled(_) | Program::Script { .. }) => {
                vec![Some(Pattern::sources(dir))]
            }
            (None, Program::Replay { file, .. }) => {
                vec![Pattern::program(dir, &file.to_string_lossy())]
            }
        };
        self.code
            .extend(patterns.into_iter().flatten().map(|pattern| (spec.name.clone(), pattern)));
    }

    /// A process's folder may be the whole project, and a development server reloads itself. So
    /// without `watch`, only the source files that its command names count, and none of a one-off.
    pub fn add_process(&mut self, ProcessSpec { name, dir, process, words, .. }: &ProcessSpec) {
        let patterns: Vec<_> = match &process.supervision.watch {
            Some(globs) => globs.iter().filter_map(|glob| Pattern::glob(dir, glob)).collect(),
            None if process.supervision.is_one_off => Vec::new(),
            None => words.iter().filter_map(|word| Pattern::source_file(dir, word)).collect(),
        };
        self.code.extend(patterns.into_iter().map(|pattern| (name.clone(), pattern)));
    }

    /// The configuration's patterns come first, so that they are watched even if watches run out.
    pub fn patterns(&self) -> impl Iterator<Item = &Pattern> {
        let code = self.code.iter().map(|(_, pattern)| pattern);
        self.config.iter().chain(code).chain(&self.unclaimed)
    }

    pub fn includes(&self, path: &Path) -> bool {
        !self.excluded.iter().any(|folder| path.starts_with(folder))
    }

    /// Whether an event at `path` may have changed a file that matters.
    pub fn is_relevant(&self, path: &Path, may_be_folder: bool) -> bool {
        let leads_to = |pattern: &Pattern| pattern.enters(path) || pattern.base.starts_with(path);
        self.includes(path)
            && self
                .patterns()
                .any(|pattern| pattern.matches(path) || (may_be_folder && leads_to(pattern)))
    }

    /// A file of configuration is never also code: the reload alone says what it has changed.
    pub fn changes<'a>(&self, changed: impl IntoIterator<Item = &'a Path>) -> Changes {
        let mut changes = Changes::default();
        for file in changed.into_iter().filter(|file| self.includes(file)) {
            if self.config.iter().any(|pattern| pattern.matches(file)) {
                changes.reload.get_or_insert_with(|| file.into());
                continue;
            }
            for (module, _) in self.code.iter().filter(|(_, pattern)| pattern.matches(file)) {
                changes.edits.entry(module.clone()).or_insert_with(|| file.into());
            }
        }
        changes
    }
}
