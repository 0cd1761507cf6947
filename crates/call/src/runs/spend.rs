//! What has been spent, in a bounded number of lines that always add up to the total.

use lf_api::runs::{CostLine, Spend};
use lf_base::Mask;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

// These bounds keep a run's record within the store's largest value, even if every byte is escaped.
const MAX_LINES: usize = 200;
const MAX_LABEL_LEN: usize = 128;
const MAX_WARNINGS: usize = 50;
const MAX_WARNING_LEN: usize = 300;
const OTHER: &str = "(other)";

/// A [`Spend`] that can only be added to in ways that keep it within its bounds.
#[derive(Default, Deserialize, Serialize)]
#[serde(transparent)]
pub struct BoundedSpend(Spend);

impl BoundedSpend {
    pub fn into_inner(self) -> Spend {
        self.0
    }

    pub fn microdollars(&self) -> u64 {
        self.0.microdollars
    }

    /// Adds the lines of an answer's `cost`.
    pub fn add_cost(&mut self, cost: &RawValue, mask: &Mask) -> serde_json::Result<()> {
        #[derive(Deserialize)]
        struct Reported<'a> {
            microdollars: serde_json::Number,
            #[serde(borrow)]
            label: &'a RawValue,
        }

        for Reported { microdollars, label } in Vec::deserialize(cost)? {
            // JSON allows half a surrogate pair, and a bad label is no reason to lose its amount.
            let label = String::deserialize(label).unwrap_or_else(|_| OTHER.into());
            self.add_amount(&microdollars, &mask.text(&label));
        }
        Ok(())
    }

    /// A fraction is rounded up, so that many small costs still reach a cap.
    pub fn add_amount(&mut self, amount: &serde_json::Number, label: &str) {
        let rounded = || amount.as_f64().map_or(u64::MAX, |amount| amount.ceil() as u64);
        let label = &label[..label.floor_char_boundary(MAX_LABEL_LEN)];
        self.add_line(amount.as_u64().unwrap_or_else(rounded), label);
    }

    pub fn add_warning(&mut self, warning: &str) {
        let warning = &warning[..warning.floor_char_boundary(MAX_WARNING_LEN)];
        if self.0.warnings.len() < MAX_WARNINGS
            && !self.0.warnings.iter().any(|known| known == warning)
        {
            self.0.warnings.push(warning.into());
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.lines.is_empty() && self.0.warnings.is_empty()
    }

    pub fn add(&mut self, more: &Self) {
        more.0.warnings.iter().for_each(|warning| self.add_warning(warning));
        more.0.lines.iter().for_each(|line| self.add_line(line.microdollars, &line.label));
    }

    fn add_line(&mut self, microdollars: u64, label: &str) {
        let microdollars = microdollars.min(u64::MAX - self.0.microdollars);
        self.0.microdollars += microdollars;
        let is_full = self.0.lines.len() >= MAX_LINES;
        let last = |label| self.0.lines.iter().rposition(|line| line.label == label);
        match is_full.then(|| last(label).or_else(|| last(OTHER))).flatten() {
            Some(index) => {
                let sum = &mut self.0.lines[index].microdollars;
                *sum = sum.saturating_add(microdollars);
            }
            None => {
                let label = if is_full { OTHER } else { label };
                self.0.lines.push(CostLine { microdollars, label: label.into() });
            }
        }
    }
}
