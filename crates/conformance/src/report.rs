//! What the checks found, a line for each.

use std::fmt::Display;

use lf_base::Mask;
use serde::Serialize;

/// The most characters that a line shows of any one thing.
const LONGEST: usize = 1000;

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

    /// Adds a clause to what a failure expected.
    pub fn about(self, clause: &str) -> Self {
        match self {
            Self::Fail { expected, came } => {
                Self::fail(format_args!("{expected} ({clause})"), came)
            }
            skip => skip,
        }
    }
}

pub fn ensure(holds: bool, expected: impl Display, came: impl Display) -> Checked<()> {
    if holds { Ok(()) } else { Err(Miss::fail(expected, came)) }
}

/// Gathers the lines, and shows each as it comes.
pub struct Report<'a> {
    lines: Vec<Line>,
    mask: Mask,
    show: Box<dyn FnMut(&Line) + 'a>,
}

impl<'a> Report<'a> {
    pub fn new(show: impl FnMut(&Line) + 'a) -> Self {
        Self { lines: Vec::new(), mask: Mask::default(), show: Box::new(show) }
    }

    /// Keeps what `mask` knows, now or later, out of the lines.
    pub fn hide(&mut self, mask: Mask) {
        self.mask = mask;
    }

    /// Masked first, since a cut could leave the start of a secret. So could a check's own cuts,
    /// which end in an ellipsis.
    fn fit(&self, text: &str) -> String {
        let whole = self.mask.text(text);
        let parts = whole.split_inclusive('…').map(|part| {
            part.strip_suffix('…').map_or(part.to_owned(), |cut| self.mask.cut_text(cut) + "…")
        });
        let text = String::from_iter(parts);
        match text.char_indices().nth(LONGEST) {
            Some((end, _)) => format!("{}…", &text[..end]),
            None => text,
        }
    }

    pub fn add(&mut self, name: &str, checked: Checked) {
        let finding = match checked {
            Ok(detail) => Finding::Pass { detail: self.fit(&detail) },
            Err(Miss::Skip(detail)) => Finding::Skip { detail: self.fit(&detail) },
            Err(Miss::Fail { expected, came }) => {
                let (expected, came) = (self.fit(&expected), self.fit(&came));
                Finding::Fail {
                    detail: format!("expected {expected}; came {came}"),
                    expected,
                    came,
                }
            }
        };
        let line = Line { name: name.into(), finding };
        (self.show)(&line);
        self.lines.push(line);
    }

    pub fn into_lines(self) -> Vec<Line> {
        self.lines
    }
}

#[cfg(test)]
mod tests {
    use lf_base::Secret;

    use super::*;

    #[test]
    fn a_secret_that_a_check_cut_short_is_hidden() {
        let report = Report::new(|_| {});
        report.mask.learn(&[Secret::new("marked-key".into())]);
        assert_eq!(report.fit("marked-key, marked-k… (9 bytes)"), "[secret], … (9 bytes)");
    }
}
