//! Collects the problems and notices of a project's files.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::path::Path;

use crate::problem::{Problem, Problems};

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
        problems.sort_by_cached_key(|problem| {
            (problem.file != first, problem.file.clone(), problem.line)
        });
        let mut notices = self.notices.into_inner();
        let ignored = Vec::from_iter(self.engine_keys.into_inner()).join(", ");
        if !ignored.is_empty() {
            notices.push(format!("ignoring keys meant for Listen-Fire's engine: {ignored}"));
        }
        (problems.into_iter().collect(), notices)
    }
}
