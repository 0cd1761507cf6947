//! Hides known secrets in text that a module wrote.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};
use std::fmt;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD;
use indexmap::IndexSet;
use lf_protocol::Tokens;
use parking_lot::{RwLock, RwLockReadGuard, RwLockWriteGuard};
use percent_encoding::percent_decode_str;
use serde_json::value::RawValue;

use crate::Secret;

const REPLACEMENT: &str = "[secret]";
/// Masking a shorter value would also hide parts of ordinary words, and the gaps would reveal it.
const MIN_LENGTH: usize = 6;
/// A shorter secret of at least this length, such as a PIN, is masked where it is a word by itself.
const MIN_WORD_LENGTH: usize = 4;
/// How many learnt spellings are kept. The least recently learnt are dropped first.
const MAX_LEARNT: usize = 512;
/// How many lists of secrets may wait to be learnt.
const MAX_PENDING: usize = 4 * MAX_LEARNT;
/// How many spellings one secret may add. A private key has about 50 lines.
const MAX_SPELLINGS: usize = 128;
/// How much of each spelling goes into the automaton. A module chooses the length of its tokens, so
/// this is what bounds the automaton's size and the time to build it.
const MAX_PREFIX: usize = 12;
/// The `learnt_at` of a secret that is never dropped.
const PERMANENT: u64 = u64::MAX;

/// The secrets that one module may know. Clones share what any of them learns.
#[derive(Clone, Default)]
pub struct Mask(Arc<RwLock<Known>>);

#[derive(Default)]
struct Known {
    /// Sorted by text.
    spellings: Vec<Spelling>,
    clock: u64,
    /// The lists that are still to be learnt, by address, each with the time of its last use.
    pending: HashMap<usize, (u64, Arc<[Secret]>)>,
    /// Finds the spellings' prefixes. The first search after `spellings` changes builds it.
    automaton: OnceLock<Option<AhoCorasick>>,
}

struct Spelling {
    text: Secret,
    learnt_at: u64,
}

impl Mask {
    /// A mask that never forgets these secrets.
    pub fn new<'a>(secrets: impl IntoIterator<Item = &'a Secret>) -> Self {
        let mut known = Known::default();
        secrets.into_iter().flat_map(spellings).for_each(|text| known.add(text, PERMANENT));
        Self(Arc::new(known.into()))
    }

    /// Adds secrets that the module is about to be given, or has just reported.
    pub fn learn(&self, secrets: &[Secret]) {
        self.learn_shared(&secrets.into());
    }

    /// As [`learn`](Self::learn), for secrets that call after call carries. Most calls make no text
    /// to mask, so the work is put off until there is some.
    pub fn learn_shared(&self, secrets: &Arc<[Secret]>) {
        let known = &mut *self.0.write();
        known.clock += 1;
        let entry = known.pending.entry(Arc::as_ptr(secrets).addr());
        entry.or_insert_with(|| (0, Arc::clone(secrets))).0 = known.clock;
        if known.pending.len() > MAX_PENDING {
            known.learn_pending();
        }
    }

    /// Whether one is a clone of the other.
    pub fn is_shared_with(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    fn known(&self) -> RwLockReadGuard<'_, Known> {
        let known = self.0.read();
        if known.pending.is_empty() {
            return known;
        }
        drop(known);
        let mut known = self.0.write();
        known.learn_pending();
        RwLockWriteGuard::downgrade(known)
    }

    /// `text` with its secrets masked. Where two secrets overlap, the longer one is hidden whole.
    pub fn text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let known = self.known();
        if known.spellings.is_empty() {
            return text.into();
        }
        let text = known.candidates(text).into_iter().fold(Cow::Borrowed(text), hide);
        let holds_secret = |decoded: &[u8]| {
            let decoded = String::from_utf8_lossy(decoded);
            known
                .candidates(&decoded)
                .iter()
                .any(|secret| matches(&decoded, secret).next().is_some())
        };
        // Encoders differ, and may encode a secret with other text, as a Basic header does.
        // So the text is decoded, and an encoded word that holds a secret is hidden whole.
        let ends_url = |byte: u8| byte <= b' ' || b"\"&=?<>\\".contains(&byte);
        let text = hide_words(text, ends_url, |word| {
            let holds = |word: &str| holds_secret(&Cow::from(percent_decode_str(word)));
            (word.contains('%') && holds(word))
                || (word.contains('+') && holds(&word.replace('+', " ")))
        });
        let ends_base64 = |byte: u8| !byte.is_ascii_alphanumeric() && !b"+/".contains(&byte);
        hide_words(text, ends_base64, |word| {
            word.bytes().any(|byte| byte.is_ascii_uppercase())
                && BASE64_STANDARD_NO_PAD.decode(word).is_ok_and(|bytes| holds_secret(&bytes))
        })
    }

    /// Masks text that was cut short, and so may end in the first part of a secret.
    pub fn cut_text(&self, text: &str) -> String {
        let mut text = self.text(text).into_owned();
        let partial_length = |secret: &str| {
            let mut prefixes = (1..secret.len()).rev().filter_map(|end| secret.get(..end));
            prefixes.find(|prefix| text.ends_with(prefix)).map(str::len)
        };
        let partial = self.known().exposed().filter_map(partial_length).max();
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

impl fmt::Debug for Mask {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Mask(***)")
    }
}

impl Known {
    fn learn_pending(&mut self) {
        let mut lists = Vec::from_iter(std::mem::take(&mut self.pending).into_values());
        lists.sort_by_key(|&(used_at, _)| Reverse(used_at));
        let secrets = lists.iter().flat_map(|(_, secrets)| secrets.iter().rev());
        let mut newest = IndexSet::new();
        for text in secrets.flat_map(|secret| spellings(secret).take(MAX_SPELLINGS)) {
            if newest.insert(text) && newest.len() == MAX_LEARNT {
                break;
            }
        }
        for text in newest.into_iter().rev() {
            self.clock += 1;
            self.add(text, self.clock);
        }
        self.drop_oldest();
    }

    fn add(&mut self, text: String, learnt_at: u64) {
        match self.spellings.binary_search_by_key(&text.as_str(), |known| known.text.expose()) {
            Ok(index) => {
                let known = &mut self.spellings[index];
                known.learnt_at = learnt_at.max(known.learnt_at);
            }
            Err(index) => {
                self.spellings.insert(index, Spelling { text: Secret::new(text), learnt_at });
                self.automaton.take();
            }
        }
    }

    fn drop_oldest(&mut self) {
        let times = self.spellings.iter().map(|known| known.learnt_at);
        let mut times: Vec<_> = times.filter(|&time| time != PERMANENT).collect();
        if let excess @ 1.. = times.len().saturating_sub(MAX_LEARNT) {
            let oldest_kept = *times.select_nth_unstable(excess).1;
            self.spellings.retain(|known| known.learnt_at >= oldest_kept);
            self.automaton.take();
        }
    }

    /// The spellings whose prefix is in `text`, longest first. The search reports overlapping
    /// matches: a leftmost search would let a short secret hide the start of a longer one, and
    /// leave the rest of the longer one in view.
    fn candidates(&self, text: &str) -> Vec<&str> {
        let automaton = self.automaton.get_or_init(|| {
            let prefixes =
                self.exposed().map(|text| &text.as_bytes()[..text.len().min(MAX_PREFIX)]);
            AhoCorasick::builder().kind(Some(AhoCorasickKind::ContiguousNFA)).build(prefixes).ok()
        });
        let found: BTreeSet<_> = match automaton {
            Some(automaton) => {
                automaton.find_overlapping_iter(text).map(|hit| hit.pattern().as_usize()).collect()
            }
            None => (0..self.spellings.len()).collect(),
        };
        let mut found: Vec<_> = found.iter().map(|&at| self.spellings[at].text.expose()).collect();
        found.sort_by_key(|text| Reverse(text.len()));
        found
    }

    fn exposed(&self) -> impl Iterator<Item = &str> {
        self.spellings.iter().map(|known| known.text.expose())
    }
}

/// Where `secret` starts in `text`. A short secret counts only as a word by itself.
fn matches(text: &str, secret: &str) -> impl Iterator<Item = usize> {
    text.match_indices(secret).map(|(start, _)| start).filter(move |&start| {
        let (before, after) = (&text[..start], &text[start + secret.len()..]);
        secret.len() >= MIN_LENGTH
            || !(before.ends_with(char::is_alphanumeric)
                || after.starts_with(char::is_alphanumeric))
    })
}

fn hide<'a>(text: Cow<'a, str>, secret: &str) -> Cow<'a, str> {
    let found = matches(&text, secret).map(|start| start..start + secret.len()).collect();
    replace(text, found)
}

/// Hides the words that are `is_secret`. `ends_word` is true for all non-ASCII bytes or for none.
fn hide_words(
    text: Cow<'_, str>,
    ends_word: impl Fn(u8) -> bool,
    is_secret: impl Fn(&str) -> bool,
) -> Cow<'_, str> {
    let (mut found, mut start) = (Vec::new(), 0);
    for word in text.as_bytes().split(|&byte| ends_word(byte)) {
        let range = start..start + word.len();
        start = range.end + 1;
        if word.len() >= MIN_LENGTH && text.get(range.clone()).is_some_and(&is_secret) {
            found.push(range);
        }
    }
    replace(text, found)
}

/// `ranges` are in order, and do not overlap.
fn replace(text: Cow<'_, str>, ranges: Vec<Range<usize>>) -> Cow<'_, str> {
    if ranges.is_empty() {
        return text;
    }
    let (mut masked, mut copied) = (String::with_capacity(text.len()), 0);
    for range in ranges {
        masked.extend([&text[copied..range.start], REPLACEMENT]);
        copied = range.end;
    }
    (masked + &text[copied..]).into()
}

/// A secret as it is, as a JSON logger prints it, and line by line, which is how logs are read.
fn spellings(secret: &Secret) -> impl Iterator<Item = String> {
    let secret = secret.expose();
    let quoted = serde_json::Value::from(secret).to_string();
    let escaped = quoted[1..quoted.len() - 1].to_owned();
    let others = [escaped].into_iter().chain(secret.lines().map(str::to_owned));
    let others = others.filter(move |text| text != secret && text.len() >= MIN_LENGTH);
    let is_maskable =
        secret.len() >= MIN_WORD_LENGTH && !matches!(secret, "true" | "false" | "null");
    is_maskable.then(|| secret.to_owned()).into_iter().chain(others)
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
    fn of_two_overlapping_secrets_the_longer_is_hidden_whole() {
        assert_eq!(mask(&["abc-xyz", "xyz-and-more"]).text("abc-xyz-and-more"), "abc-[secret]");
    }

    #[test]
    fn the_automaton_is_small_and_is_rebuilt_only_for_a_new_secret() {
        let (mask, token) = (mask(&[]), "token-".repeat(100_000));
        let size = || mask.0.read().automaton.get()?.as_ref().map(AhoCorasick::memory_usage);
        assert_eq!(mask.text(&token), token);
        mask.learn(&[Secret::new(token.clone())]);
        assert_eq!(size(), None);
        assert_eq!(mask.text(&token), "[secret]");
        mask.learn(&[Secret::new(token)]);
        assert!(size().unwrap() < 4096);
    }

    #[test]
    fn the_oldest_learnt_secrets_are_dropped_and_the_first_ones_never_are() {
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

    #[test]
    fn secrets_that_many_calls_repeat_push_no_other_out() {
        let mask = Mask::default();
        mask.learn(&[Secret::new("earlier-token".into())]);
        (0..3 * MAX_PENDING).for_each(|_| mask.learn(&[Secret::new("repeated-token".into())]));
        assert_eq!(mask.text("earlier-token, repeated-token"), "[secret], [secret]");
    }
}
