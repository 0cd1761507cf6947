//! Decides whether two writes of one record type may be about the same record. Free of I/O.
//!
//! Only the module knows how it compares values, so every doubt counts as an overlap. A false
//! overlap costs a wait, and a missed one costs a duplicate.

use std::collections::{BTreeMap, BTreeSet};

use lf_base::json::Object;
use lf_protocol::Tokens;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

/// Keeps a footprint small enough to store. A field that is left out agrees with any value.
const MAX_FIELDS: usize = 256;

/// What a write looks for and what it writes, as short hashes.
#[derive(Default, Deserialize, Serialize)]
pub struct Footprint {
    /// The names in `match`.
    matched: Vec<u32>,
    /// Each field's value, by name.
    fields: BTreeMap<u32, u32>,
}

impl Footprint {
    pub fn new(fields: &Object, matched: &[String]) -> Self {
        let matched = &matched[..matched.len().min(MAX_FIELDS)];
        let first = matched.iter().filter_map(|name| Some((name.as_str(), fields.get(name)?)));
        let kept = first.chain(fields.iter().take(MAX_FIELDS));
        Self {
            matched: matched.iter().map(|name| hash(name)).collect(),
            fields: kept.map(|(name, value)| (hash(name), hash(&fold(value)))).collect(),
        }
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        self.may_find(other) || other.may_find(self)
    }

    /// A field that `other` does not write may hold anything, such as the provider's default.
    fn may_find(&self, other: &Self) -> bool {
        let may_agree =
            |name| other.fields.get(name).is_none_or(|value| self.fields.get(name) == Some(value));
        self.matched.iter().all(may_agree)
    }
}

/// A value without what a module may ignore: case, spacing, punctuation, the spelling and quoting
/// of numbers, and the order of a list.
fn fold(value: &RawValue) -> String {
    let fold_token = |token: &str| {
        let text = serde_json::from_str::<String>(token).unwrap_or_else(|_| token.into());
        match text.trim().parse::<f64>() {
            // Adding zero turns -0 into 0.
            Ok(number) if number.is_finite() => letters_and_digits(&(number + 0.0).to_string()),
            _ if token == "null" => String::new(),
            _ => letters_and_digits(&text),
        }
    };
    Tokens::new(value).map(fold_token).collect::<BTreeSet<_>>().into_iter().collect()
}

/// Leading zeros go too, as they do from a number, so that `"007-1"` and `"0071"` are alike.
fn letters_and_digits(text: &str) -> String {
    let folded = text.to_lowercase().to_uppercase();
    folded.chars().filter(|c| c.is_alphanumeric()).skip_while(|&c| c == '0').collect()
}

fn hash(text: &str) -> u32 {
    let digest = Sha256::digest(text);
    u32::from_be_bytes([digest[0], digest[1], digest[2], digest[3]])
}
