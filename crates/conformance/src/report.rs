//! What the checks found, a line for each.

use std::fmt::Display;

use lf_base::Mask;
use lf_protocol::CallError;
use serde::Serialize;

/// The most characters that a line shows of any one thing.
const MAX_LINE_CHARS: usize = 1000;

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

#[derive(Clone, Debug)]
pub enum CheckError {
    Fail { expected: String, came: String },
    Skip(String),
}

/// The result of a check. A pass holds a few words on what the check saw.
pub type CheckResult<T = String> = Result<T, CheckError>;

impl CheckError {
    pub fn fail(expected: impl Display, came: impl Display) -> Self {
        Self::Fail { expected: expected.to_string(), came: came.to_string() }
    }

    pub fn misshapen(error: impl Display) -> Self {
        Self::fail("a result of the contract's shape", error)
    }

    /// Adds a clause to what a failure expected.
    pub fn with_clause(self, clause: &str) -> Self {
        let Self::Fail { expected, came } = self else { return self };
        Self::fail(format_args!("{expected} ({clause})"), came)
    }
}

impl From<CallError> for CheckError {
    fn from(error: CallError) -> Self {
        Self::misshapen(error)
    }
}

pub fn fail<T>(expected: impl Display, came: impl Display) -> CheckResult<T> {
    Err(CheckError::fail(expected, came))
}

pub fn skip<T>(why: impl Display) -> CheckResult<T> {
    Err(CheckError::Skip(why.to_string()))
}

pub fn skip_if(is_skipped: bool, why: impl Display) -> CheckResult<()> {
    if is_skipped { skip(why) } else { Ok(()) }
}

pub fn ensure(holds: bool, expected: impl Display, came: impl Display) -> CheckResult<()> {
    if holds { Ok(()) } else { fail(expected, came) }
}

/// Gathers the lines, and shows each as it comes.
pub struct Report<'a> {
    lines: Vec<Line>,
    /// The secrets that are hidden in every line.
    pub(crate) mask: Mask,
    show: Box<dyn FnMut(&Line) + 'a>,
}

impl<'a> Report<'a> {
    pub fn new(show: impl FnMut(&Line) + 'a) -> Self {
        Self { lines: Vec::new(), mask: Mask::default(), show: Box::new(show) }
    }

    /// Masks `text` and then shortens it, since a cut could leave the start of a secret unmasked.
    /// For the same reason, text before an ellipsis that a check added is masked as cut text.
    fn sanitize(&self, text: &str) -> String {
        let whole = self.mask.text(text);
        let parts = whole.split_inclusive('…').map(|part| {
            part.strip_suffix('…').map_or(part.to_owned(), |cut| self.mask.cut_text(cut) + "…")
        });
        let text = String::from_iter(parts);
        let Some((end, _)) = text.char_indices().nth(MAX_LINE_CHARS) else { return text };
        format!("{}…", &text[..end])
    }

    pub(crate) fn add(&mut self, name: &str, checked: CheckResult) {
        let finding = match checked {
            Ok(detail) => Finding::Pass { detail: self.sanitize(&detail) },
            Err(CheckError::Skip(detail)) => Finding::Skip { detail: self.sanitize(&detail) },
            Err(CheckError::Fail { expected, came }) => {
                let (expected, came) = (self.sanitize(&expected), self.sanitize(&came));
                let detail = format!("expected {expected}; came {came}");
                Finding::Fail { detail, expected, came }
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
        assert_eq!(report.sanitize("marked-key, marked-k… (9 bytes)"), "[secret], … (9 bytes)");
    }
}
