//! What has been spent, in a bounded number of lines that always add up to the total.

use lf_api::runs::{CostLine, Spend};
use lf_base::Mask;
use serde::Deserialize;
use serde_json::value::RawValue;

/// With labels and warnings at their longest and all escaped, a record still fits the store's largest value.
const MAX_LINES: usize = 200;
const LONGEST_LABEL: usize = 128;
const MAX_WARNINGS: usize = 50;
const LONGEST_WARNING: usize = 300;
const OTHER: &str = "(other)";

/// Adds to a [`Spend`], keeping it within its bounds.
pub trait Accumulate {
    /// Adds the lines of an answer's `cost`.
    fn add_cost(&mut self, cost: &RawValue, mask: &Mask) -> serde_json::Result<()>;
    /// A fraction is rounded up, so that many small costs still reach a cap.
    fn add_amount(&mut self, amount: &serde_json::Number, label: &str);
    fn add_line(&mut self, microdollars: u64, label: &str);
    fn add(&mut self, more: &Self);
    fn warn(&mut self, warning: &str);
    fn is_empty(&self) -> bool;
}

impl Accumulate for Spend {
    fn add_cost(&mut self, cost: &RawValue, mask: &Mask) -> serde_json::Result<()> {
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

    fn add_amount(&mut self, amount: &serde_json::Number, label: &str) {
        let rounded = || amount.as_f64().map_or(u64::MAX, |amount| amount.ceil() as u64);
        let label = &label[..label.floor_char_boundary(LONGEST_LABEL)];
        self.add_line(amount.as_u64().unwrap_or_else(rounded), label);
    }

    fn warn(&mut self, warning: &str) {
        let warning = &warning[..warning.floor_char_boundary(LONGEST_WARNING)];
        if self.warnings.len() < MAX_WARNINGS && !self.warnings.iter().any(|it| it == warning) {
            self.warnings.push(warning.into());
        }
    }

    fn is_empty(&self) -> bool {
        self.lines.is_empty() && self.warnings.is_empty()
    }

    fn add(&mut self, more: &Self) {
        more.warnings.iter().for_each(|warning| self.warn(warning));
        more.lines.iter().for_each(|line| self.add_line(line.microdollars, &line.label));
    }

    fn add_line(&mut self, microdollars: u64, label: &str) {
        let microdollars = microdollars.min(u64::MAX - self.microdollars);
        self.microdollars += microdollars;
        let is_full = self.lines.len() >= MAX_LINES;
        let last = |label| self.lines.iter().rposition(|line| line.label == label);
        match is_full.then(|| last(label).or_else(|| last(OTHER))).flatten() {
            Some(index) => {
                let sum = &mut self.lines[index].microdollars;
                *sum = sum.saturating_add(microdollars);
            }
            None => {
                let label = if is_full { OTHER } else { label };
                self.lines.push(CostLine { microdollars, label: label.into() });
            }
        }
    }
}
