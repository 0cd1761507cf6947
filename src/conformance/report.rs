//! What the checks found, a line for each.

use std::fmt::Display;

use serde::Serialize;

/// One check's line.
#[derive(Clone, Debug, Serialize)]
pub struct Line {
    pub name: String,
    #[serde(flatten)]
    pub finding: Finding,
}

#[derive(Clone, Debug, Serialize)]
#[serde(tag = "status", rename_all = "UPPERCASE")]
pub enum Finding {
    Pass { detail: String },
    Fail { detail: String, expected: String, came: String },
    Skip { detail: String },
}

/// Why a check did not pass.
#[derive(Clone, Debug)]
pub enum Miss {
    Fail { expected: String, came: String },
    Skip(String),
}

/// What a check ends with: a few words on what it saw, unless it missed.
pub type Checked<T = String> = Result<T, Miss>;

impl Miss {
    pub fn fail(expected: impl Display, came: impl Display) -> Self {
        Self::Fail { expected: expected.to_string(), came: came.to_string() }
    }

    pub fn skip(why: impl Display) -> Self {
        Self::Skip(why.to_string())
    }
}

/// Gathers the lines, and shows each as it comes.
pub struct Report<'a> {
    lines: Vec<Line>,
    show: Box<dyn FnMut(&Line) + 'a>,
}

impl<'a> Report<'a> {
    pub fn new(show: impl FnMut(&Line) + 'a) -> Self {
        Self { lines: Vec::new(), show: Box::new(show) }
    }

    pub fn add(&mut self, name: &str, checked: Checked) {
        let finding = match checked {
            Ok(detail) => Finding::Pass { detail },
            Err(Miss::Skip(detail)) => Finding::Skip { detail },
            Err(Miss::Fail { expected, came }) => Finding::Fail {
                detail: format!("expected {expected}; came {came}"),
                expected,
                came,
            },
        };
        let line = Line { name: name.into(), finding };
        (self.show)(&line);
        self.lines.push(line);
    }

    pub fn into_lines(self) -> Vec<Line> {
        self.lines
    }
}
