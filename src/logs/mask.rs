//! Hides known secrets in text that a module wrote.

use std::borrow::Cow;
use std::cmp::Reverse;

use lf_protocol::Tokens;
use serde_json::value::RawValue;

use crate::config::Secret;

const REPLACEMENT: &str = "[secret]";
/// Masking shorter values would riddle ordinary words, and give the value away by the gaps.
const SHORTEST: usize = 6;

/// The secrets that one module may know.
#[derive(Clone, Debug, Default)]
pub struct Mask {
    /// Longest first, so that a secret which holds another is hidden whole.
    secrets: Vec<Secret>,
}

impl Mask {
    pub fn new<'a>(secrets: impl IntoIterator<Item = &'a Secret>) -> Self {
        let mut secrets: Vec<_> = (secrets.into_iter())
            .flat_map(|secret| spellings(secret.expose()))
            .filter(|spelling| spelling.len() >= SHORTEST)
            .collect();
        secrets.sort_by(|a, b| (Reverse(a.len()), a).cmp(&(Reverse(b.len()), b)));
        secrets.dedup();
        Self { secrets: secrets.into_iter().map(Secret::new).collect() }
    }

    pub fn text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.secrets.iter().map(Secret::expose).fold(Cow::Borrowed(text), |text, secret| {
            if text.contains(secret) { text.replace(secret, REPLACEMENT).into() } else { text }
        })
    }

    /// Masks text that was cut short, and so may end in the first part of a secret.
    pub fn cut_text(&self, text: &str) -> String {
        let mut text = self.text(text).into_owned();
        let begun = |secret: &str| {
            (1..secret.len())
                .rev()
                .filter_map(|n| secret.get(..n))
                .find(|s| text.ends_with(s))
                .map(str::len)
        };
        let partial = self.secrets.iter().filter_map(|secret| begun(secret.expose())).max();
        text.truncate(text.len() - partial.unwrap_or(0));
        text
    }

    /// `json` with its secrets masked, however they are escaped; `None` if it holds none.
    pub fn json(&self, json: &RawValue) -> Option<Box<RawValue>> {
        let mut changed = false;
        let mask = |token| {
            let decoded =
                serde_json::from_str::<String>(token).map_or(Cow::Borrowed(token), Cow::Owned);
            match self.text(&decoded) {
                Cow::Borrowed(_) => Cow::Borrowed(token),
                Cow::Owned(masked) => {
                    changed = true;
                    serde_json::Value::String(masked).to_string().into()
                }
            }
        };
        let masked: String = Tokens::new(json).map(mask).collect();
        changed.then(|| RawValue::from_string(masked).unwrap_or_default())
    }
}

/// A secret as it is, as a JSON logger prints it, and line by line, which is how logs are read.
fn spellings(secret: &str) -> Vec<String> {
    let quoted = serde_json::Value::from(secret).to_string();
    let escaped = &quoted[1..quoted.len() - 1];
    [secret, escaped].into_iter().chain(secret.lines()).map(str::to_owned).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mask(secrets: &[&str]) -> Mask {
        Mask::new(&secrets.iter().map(|&s| Secret::new(s.into())).collect::<Vec<_>>())
    }

    #[test]
    fn a_secret_that_holds_another_is_hidden_whole() {
        let mask = mask(&["s3cret", "s3cret-and-more", "eu"]);
        assert_eq!(mask.text("s3cret-and-more s3cret eu"), "[secret] [secret] eu");
    }

    #[test]
    fn each_line_of_a_key_is_hidden() {
        assert_eq!(mask(&["first-line\nsecond-line"]).text("> second-line"), "> [secret]");
    }

    #[test]
    fn a_cut_does_not_leave_half_a_secret() {
        assert_eq!(mask(&["s3cret-value"]).cut_text("s3cret-value, s3cret-va"), "[secret], ");
    }

    #[test]
    fn json_is_masked_through_its_escapes_and_stays_json() {
        let mask = mask(&["a/b<c>é", "12345678"]);
        let json = r#"{"z":"bad a\/b\u003cc>\u00e9","pin":12345678,"n":1.0}"#;
        let masked = mask.json(serde_json::from_str(json).unwrap()).unwrap();
        assert_eq!(masked.get(), r#"{"z":"bad [secret]","pin":"[secret]","n":1.0}"#);
        assert!(mask.json(serde_json::from_str(r#"{"a": "b"}"#).unwrap()).is_none());
    }
}
