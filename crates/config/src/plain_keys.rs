//! Recognises the keys that a module's file gives it directly, and not through its install.
//!
//! Nothing declares these as secrets, so they are known by their names, as `GITHUB_TOKEN` is.

use lf_base::Secret;

use crate::source::{Process, Program};

/// A shorter value is more likely a setting, as in `SORT_KEY=name`.
const MIN_LENGTH: usize = 8;
const KEY_ENDINGS: [&str; 5] = ["key", "token", "secret", "password", "passwd"];
const KEY_WORDS: [&str; 6] = ["auth", "authorization", "cookie", "credentials", "pass", "pat"];
/// The last word of a name that only says something about a key, as in `TOKEN_URL`.
const ABOUT_A_KEY: [&str; 9] =
    ["dir", "file", "id", "method", "mode", "name", "path", "type", "url"];

impl Process {
    /// The keys in the process's variables and arguments, and in those of the server that it bridges.
    pub(crate) fn plain_keys(&self) -> Vec<Secret> {
        let (words, bridged): (&[String], &[Secret]) = match &self.program {
            Program::Command { args, .. } => (args, &[]),
            Program::Bridge(bridge) => (&bridge.server, &bridge.plain_keys),
            Program::Bundled(_) | Program::Script { .. } | Program::Replay { .. } => (&[], &[]),
        };
        let set = self.env.iter().map(|(name, value)| (&**name, &**value));
        let passed =
            self.pass_env.iter().filter_map(|(name, value)| Some((&**name, value.to_str()?)));
        let arguments = words.iter().enumerate().map(|(index, word)| {
            let before = words[..index].last().filter(|word| is_option(word));
            let assigned = word.split_once('=').filter(|(name, _)| !name.contains("://"));
            let name = before.filter(|_| !is_option(word)).map_or("", String::as_str);
            assigned.filter(|_| !names_a_key(name)).unwrap_or((name, word))
        });
        [find(set.chain(passed).chain(arguments)), bridged.to_vec()].concat()
    }
}

/// The keys among named values.
pub(crate) fn find<'a>(values: impl Iterator<Item = (&'a str, &'a str)>) -> Vec<Secret> {
    let mut keys = Vec::new();
    for (name, value) in values {
        if names_a_key(name) {
            // A header's key may follow a scheme, as in `Bearer KEY`.
            keys.extend([value].into_iter().chain(value.split_once(' ').map(|(_, key)| key)));
        }
        keys.extend(in_url(value));
    }
    keys.retain(|key| key.len() >= MIN_LENGTH);
    keys.into_iter().map(|key| Secret::new(key.into())).collect()
}

/// The password of a URL, and the keys in its query.
fn in_url(text: &str) -> Vec<&str> {
    let Some((_, rest)) = text.split_once("://") else { return Vec::new() };
    let (place, query) = rest.split_once('?').unwrap_or((rest, ""));
    let user = place.split('/').next().and_then(|authority| authority.rsplit_once('@'));
    let password = user.and_then(|(user, _)| user.split_once(':')).map(|(_, password)| password);
    let pairs = query.split('&').filter_map(|pair| pair.split_once('='));
    pairs.filter(|(name, _)| names_a_key(name)).map(|(_, key)| key).chain(password).collect()
}

fn is_option(word: &str) -> bool {
    word.starts_with("--") && !word.contains('=')
}

fn names_a_key(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let words = Vec::from_iter(name.split(['_', '-']));
    let is_key =
        |word: &&str| KEY_WORDS.contains(word) || KEY_ENDINGS.iter().any(|end| word.ends_with(end));
    words.iter().any(is_key) && !words.last().is_some_and(|last| ABOUT_A_KEY.contains(last))
}
