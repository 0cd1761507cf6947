//! Hides known secrets in text that a module wrote.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::sync::Arc;

use lf_protocol::Tokens;
use parking_lot::RwLock;
use serde_json::value::RawValue;

use crate::Secret;

const REPLACEMENT: &str = "[secret]";
/// Masking shorter values would riddle ordinary words, and give the value away by the gaps.
const SHORTEST: usize = 6;

/// How many spellings of credentials are remembered, the most recently carried.
const MAX_LEARNT: usize = 512;
/// How many of those one secret may take. A private key has about 50 lines.
const MAX_SPELLINGS: usize = 128;

/// The secrets that one module may know. Clones share what any of them learns.
#[derive(Clone, Debug, Default)]
pub struct Mask(Arc<RwLock<Known>>);

#[derive(Debug, Default)]
struct Known {
    /// Longest first, so that a secret which holds another is hidden whole. Each has the time, by
    /// `clock`, at which it was last learnt; those given at the start never age.
    secrets: Vec<(Secret, u64)>,
    clock: u64,
}

impl Mask {
    pub fn new<'a>(secrets: impl IntoIterator<Item = &'a Secret>) -> Self {
        let mut known = Known::default();
        secrets.into_iter().flat_map(spellings).for_each(|it| known.add(it, u64::MAX));
        Self(Arc::new(known.into()))
    }

    /// Adds secrets that the module is about to be given, or has just told of.
    pub fn learn(&self, secrets: &[Secret]) {
        let newest = secrets.iter().rev().flat_map(|it| spellings(it).take(MAX_SPELLINGS));
        let known = &mut *self.0.write();
        for spelling in Vec::from_iter(newest.take(MAX_LEARNT)).into_iter().rev() {
            known.clock += 1;
            known.add(spelling, known.clock);
        }
        let mut ages: Vec<_> =
            known.secrets.iter().map(|it| it.1).filter(|&it| it != u64::MAX).collect();
        if let Some(excess) = ages.len().checked_sub(MAX_LEARNT) {
            let oldest_kept = *ages.select_nth_unstable(excess).1;
            known.secrets.retain(|&(_, learnt)| learnt >= oldest_kept);
        }
    }

    pub fn text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.0.read().exposed().fold(Cow::Borrowed(text), |text, secret| {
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
        let partial = self.0.read().exposed().filter_map(begun).max();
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

impl Known {
    fn add(&mut self, spelling: String, time: u64) {
        let rank = (Reverse(spelling.len()), spelling.as_str());
        match self
            .secrets
            .binary_search_by(|(it, _)| (Reverse(it.expose().len()), it.expose()).cmp(&rank))
        {
            Ok(index) => self.secrets[index].1 = time.max(self.secrets[index].1),
            Err(index) => self.secrets.insert(index, (Secret::new(spelling), time)),
        }
    }

    fn exposed(&self) -> impl Iterator<Item = &str> {
        self.secrets.iter().map(|(secret, _)| secret.expose())
    }
}

/// A secret as it is, as a JSON logger prints it, and line by line, which is how logs are read.
fn spellings(secret: &Secret) -> impl Iterator<Item = String> {
    let secret = secret.expose();
    let quoted = serde_json::Value::from(secret).to_string();
    let escaped = quoted[1..quoted.len() - 1].to_owned();
    let others = [escaped].into_iter().chain(secret.lines().map(str::to_owned));
    let all = [secret.to_owned()].into_iter().chain(others.filter(move |it| it != secret));
    all.filter(|it| it.len() >= SHORTEST)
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
    fn the_oldest_learnt_secrets_give_way_and_the_first_ones_never_do() {
        let mask = mask(&["install-secret"]);
        (0..=MAX_LEARNT).for_each(|n| mask.clone().learn(&[Secret::new(format!("token-{n:04}"))]));
        assert_eq!(
            mask.text("install-secret token-0000 token-0001"),
            "[secret] token-0000 [secret]"
        );
    }

    #[test]
    fn a_secret_of_many_lines_does_not_displace_the_others() {
        let mask = mask(&[]);
        mask.learn(&[Secret::new("earlier-token".into())]);
        mask.learn(&[Secret::new((0..100_000).map(|n| format!("line-{n}\n")).collect())]);
        assert_eq!(mask.text("earlier-token line-0"), "[secret] [secret]");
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
