//! Expands `${NAME}` and `~` as the shell and Compose do, and refuses the forms that need a shell.
//!
//! Passwords and patterns hold `$` too, so `$NAME` without braces counts only where it looks like
//! a variable. No message holds a variable's value.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use nix::unistd::{Uid, User};

use crate::problem::quoted;

/// The most that variables may add to one file.
const MAX_BYTES: usize = 4 << 20;
/// How deep defaults may be nested.
const MAX_DEPTH: usize = 16;
/// How far the `)` of a `$(` is looked for.
const MAX_COMMAND_BYTES: usize = 256;
const OPERATORS: [&str; 6] = [":-", "-", ":?", "?", ":+", "+"];
const FORMS: &str = "write `${NAME}` or `${NAME:-default}`, or `$${` for the text `${`";

/// The variables that one file may name.
pub struct Variables<'a> {
    values: &'a BTreeMap<String, OsString>,
    is_secret: &'a dyn Fn(&str) -> bool,
    added_bytes: Cell<usize>,
}

#[derive(Clone, Copy, PartialEq)]
enum Form {
    /// `${NAME}`, perhaps with an operator.
    Braced,
    /// `$NAME`
    Bare,
    /// `$(command)`
    Command,
}

/// A `$` that means something, and the text around it.
struct Reference<'t> {
    before: &'t str,
    /// Whether the `$` is doubled, which makes it plain text.
    is_escaped: bool,
    form: Form,
    name: &'t str,
    /// Everything after the `$` or `$$`.
    after: &'t str,
}

impl<'a> Variables<'a> {
    pub fn new(values: &'a BTreeMap<String, OsString>) -> Self {
        Self { values, is_secret: &|_| false, added_bytes: Cell::new(0) }
    }

    /// Refuses the names for which `is_secret` holds.
    pub fn hiding(self, is_secret: &'a dyn Fn(&str) -> bool) -> Self {
        Self { is_secret, ..self }
    }

    pub fn get(&self, name: &str) -> Result<Option<&'a OsStr>> {
        ensure!(
            !(self.is_secret)(name),
            "{name} holds a secret of lf's or of the secrets file, so no module's file may name \
             it; give the module a variable of its own, or a field in its install"
        );
        Ok(self.values.get(name).map(OsString::as_os_str))
    }

    /// Replaces every reference in `text`. What a variable holds is not looked at again.
    pub fn expand(&self, text: &str) -> Result<String> {
        self.expand_at(text, 0)
    }

    /// Expands one word of a command, with `~` at its start or after an option's `=`.
    pub fn argument(&self, text: &str) -> Result<String> {
        let is_option = |key: &str| key.chars().all(|c| is_name_char(c) || "-.".contains(c));
        match text.split_once('=').filter(|(key, _)| !key.is_empty() && is_option(key)) {
            Some((key, value)) => Ok(format!("{key}={}", self.word(value, 0)?)),
            None => self.word(text, 0),
        }
    }

    /// Expands a variable's value, which may be a list of paths with `:` between them.
    pub fn assignment(&self, text: &str) -> Result<String> {
        let mut parts = text.split(":~/");
        let first = self.argument(parts.next().unwrap_or_default())?;
        parts.try_fold(first, |all, part| Ok(all + ":" + &self.word(&format!("~/{part}"), 0)?))
    }

    /// Replaces `~` or `~user` at the start of a path with the home folder.
    pub fn tilde(&self, path: &str) -> Result<String> {
        let Some((user, rest)) = split_tilde(path) else { return Ok(path.to_owned()) };
        let home = self.home(user).with_context(|| {
            format!("{} is no user's home folder; write the full path", quoted(&format!("~{user}")))
        })?;
        Ok(self.add(home.to_str().context("the home folder's path is not UTF-8")?)?.to_owned()
            + rest)
    }

    /// A script for a shell, which expands it itself. Only Compose's doubled `$` is undone.
    pub fn script(&self, text: &str) -> String {
        self.unescape(text, |_| true)
    }

    /// The names that `text` has in `${…}`.
    pub fn braced_names<'t>(&self, text: &'t str) -> Vec<&'t str> {
        let braced = self.references(text).filter(|found| found.form == Form::Braced);
        braced.filter(|found| !found.is_escaped).map(|found| found.name).collect()
    }

    /// The names that `text` has as `$NAME` or `${NAME}`, with no default.
    pub fn required_names<'t>(&self, text: &'t str) -> Vec<&'t str> {
        let is_required = |found: &Reference<'_>| match found.form {
            Form::Bare => true,
            Form::Braced => split_braced(found.after, found.name)
                .is_some_and(|(operator, ..)| operator.is_empty()),
            Form::Command => false,
        };
        self.references(text).filter(is_required).map(|found| found.name).collect()
    }

    /// The names that [`secret`](Self::secret) may read.
    pub fn names_in_secret<'t>(&self, text: &'t str) -> Vec<&'t str> {
        let references = self.whole(text).into_iter().flat_map(|_| self.references(text));
        references.filter(|found| !found.is_escaped).map(|found| found.name).collect()
    }

    /// Expands a secret only if the whole of it is one reference.
    pub(crate) fn secret(&self, text: &str) -> Result<String> {
        let is_set = |found: &Reference<'_>| {
            self.values.contains_key(found.name)
                && (found.form == Form::Braced || !ends_mid_word(found.before))
        };
        match self.whole(text) {
            Some(found) if found.is_escaped => return Ok(format!("${}", found.after)),
            // The usual message would show the name, which may be the secret itself.
            Some(found) if found.form == Form::Bare && !is_set(&found) => bail!(
                "looks like `$NAME`, but no such variable is set; set it, or double the `$` if it \
                 is part of the secret"
            ),
            Some(_) => return self.expand(text),
            None => {}
        }
        ensure!(
            !self.references(text).any(|found| !found.is_escaped && is_set(&found)),
            "has a variable inside other text, and in this file only a whole value expands; put \
             all of it in one variable, or double the `$` if it is part of the secret"
        );
        Ok(self.unescape(text, |found| is_set(found) || found.is_conventional()))
    }

    /// Whether a secret that was left as it is holds what may have been meant as a variable.
    pub(crate) fn is_doubtful_secret(&self, text: &str) -> bool {
        self.whole(text).is_none()
            && self.references(text).any(|found| !found.is_escaped && found.is_conventional())
    }

    fn expand_at(&self, mut text: &str, depth: usize) -> Result<String> {
        ensure!(depth <= MAX_DEPTH, "its defaults are nested more than {MAX_DEPTH} levels deep");
        let mut expanded = String::new();
        while let Some(Reference { before, is_escaped, form, name, after }) = self.find(text) {
            let (value, rest) = match form {
                _ if is_escaped => ("$".to_owned(), after),
                Form::Bare => (self.substitute(name, "", "", depth)?, &after[name.len()..]),
                Form::Braced => {
                    let (operator, word, rest) = split_braced(after, name).context(FORMS)?;
                    (self.substitute(name, operator, word, depth)?, rest)
                }
                Form::Command => bail!(
                    "lf runs no `$(command)`; put its output in a variable and write `${{NAME}}`, \
                     or write `$$(` for the text `$(`"
                ),
            };
            expanded.extend([before, &value]);
            text = rest;
        }
        Ok(expanded + text)
    }

    fn substitute(&self, name: &str, operator: &str, word: &str, depth: usize) -> Result<String> {
        // After a colon, an empty variable counts as unset.
        let value =
            self.get(name)?.filter(|value| !(operator.starts_with(':') && value.is_empty()));
        match (operator.trim_start_matches(':'), value) {
            ("-", None) | ("+", Some(_)) => self.word(word, depth + 1),
            ("+", None) => Ok(String::new()),
            (_, Some(value)) => {
                let value = value.to_str().with_context(|| format!("{name} is not UTF-8 text"))?;
                Ok(self.add(value)?.to_owned())
            }
            ("?", None) if !word.is_empty() => bail!("{name} is not set: {}", quoted(word)),
            (_, None) => bail!(
                "{name} is not set; set it in the environment or in .env, give it a default as in \
                 `${{{name}:-default}}`, or double the `$` to keep it as text"
            ),
        }
    }

    /// Expands text that need not be a path, where `~1.2` or `~word` may be plain text.
    fn word(&self, text: &str, depth: usize) -> Result<String> {
        let is_home = |&(user, rest): &(&str, &str)| {
            let is_name = user.starts_with(char::is_alphabetic)
                && user.chars().all(|c| is_name_char(c) || "-.".contains(c));
            user.is_empty() || (is_name && (!rest.is_empty() || self.home(user).is_some()))
        };
        match split_tilde(text).filter(is_home) {
            Some((user, rest)) => {
                Ok(self.tilde(&format!("~{user}"))? + &self.expand_at(rest, depth)?)
            }
            None => self.expand_at(text, depth),
        }
    }

    fn home(&self, user: &str) -> Option<PathBuf> {
        let account = match self.values.get("HOME").filter(|home| !home.is_empty()) {
            _ if !user.is_empty() => User::from_name(user),
            Some(home) => return Some(home.into()),
            None => User::from_uid(Uid::effective()),
        };
        Some(account.ok()??.dir)
    }

    fn add<'t>(&self, value: &'t str) -> Result<&'t str> {
        self.added_bytes.set(self.added_bytes.get().saturating_add(value.len()));
        ensure!(self.added_bytes.get() <= MAX_BYTES, "too large: variables add more than 4 MiB");
        Ok(value)
    }

    fn unescape(&self, text: &str, applies: impl Fn(&Reference<'_>) -> bool) -> String {
        let (mut unescaped, mut rest) = (String::new(), text);
        for found in self.references(text) {
            let dollars = if found.is_escaped && !applies(&found) { "$$" } else { "$" };
            unescaped.extend([found.before, dollars]);
            rest = found.after;
        }
        unescaped + rest
    }

    /// The reference that is the whole of `text`, if one is.
    fn whole<'t>(&self, text: &'t str) -> Option<Reference<'t>> {
        self.find(text).filter(|&Reference { before, form, name, after, .. }| {
            before.is_empty()
                && match form {
                    Form::Braced => {
                        split_braced(after, name).is_some_and(|(.., rest)| rest.is_empty())
                    }
                    Form::Bare => after == name,
                    Form::Command => after.ends_with(')'),
                }
        })
    }

    /// Every reference, nested ones too.
    fn references<'t>(&self, text: &'t str) -> impl Iterator<Item = Reference<'t>> {
        std::iter::successors(self.find(text), |found| self.find(found.after))
    }

    fn find<'t>(&self, text: &'t str) -> Option<Reference<'t>> {
        text.match_indices('$').find_map(|(at, _)| {
            let (before, after) = (&text[..at], &text[at + 1..]);
            let is_escaped = after.starts_with('$');
            let after = &after[usize::from(is_escaped)..];
            let (form, name) = match after.split_at_checked(1)? {
                ("{", inside) => (Form::Braced, leading_name(inside)),
                ("(", inside) => is_command(inside).then_some((Form::Command, ""))?,
                _ => {
                    let name = leading_name(after);
                    self.looks_like_variable(name, before).then_some((Form::Bare, name))?
                }
            };
            Some(Reference { before, is_escaped, form, name, after })
        })
    }

    /// Whether `$name` is a variable, as in `$HOME/x`, rather than text, as in `pa$word`.
    fn looks_like_variable(&self, name: &str, before: &str) -> bool {
        let is_set = name != "_" && self.values.contains_key(name);
        let is_conventional = is_capitals(name);
        (is_set && is_conventional) || ((is_set || is_conventional) && !ends_mid_word(before))
    }
}

impl Reference<'_> {
    /// Whether it starts as `${NAME` does, with a name in capitals.
    fn is_conventional(&self) -> bool {
        self.form == Form::Braced && is_capitals(self.name)
    }
}

/// Splits `{NAME:-word}rest` into its operator, word and rest.
fn split_braced<'t>(text: &'t str, name: &str) -> Option<(&'static str, &'t str, &'t str)> {
    let tail = text.get(1 + name.len()..).filter(|_| !name.is_empty())?;
    if let Some(rest) = tail.strip_prefix('}') {
        return Some(("", "", rest));
    }
    let operator = OPERATORS.into_iter().find(|operator| tail.starts_with(operator))?;
    let (tail, mut open) = (&tail[operator.len()..], 1);
    let end = tail.find(|c| {
        open += i32::from(c == '{') - i32::from(c == '}');
        open == 0
    })?;
    Some((operator, &tail[..end], &tail[end + 1..]))
}

/// Splits `~user/rest` into `user` and `/rest`.
fn split_tilde(text: &str) -> Option<(&str, &str)> {
    let text = text.strip_prefix('~')?;
    Some(text.split_at(text.find('/').unwrap_or(text.len())))
}

fn leading_name(text: &str) -> &str {
    let name = text.split(|c| !is_name_char(c)).next().unwrap_or_default();
    if name.starts_with(|c: char| c.is_ascii_digit()) { "" } else { name }
}

fn is_command(inside: &str) -> bool {
    inside.starts_with(|c: char| c.is_ascii_alphabetic() || "./<".contains(c))
        && inside.bytes().take(MAX_COMMAND_BYTES).any(|byte| byte == b')')
}

fn is_name_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

fn is_capitals(name: &str) -> bool {
    name.len() > 1
        && name.starts_with(|c: char| c.is_ascii_uppercase())
        && !name.contains(|c: char| c.is_ascii_lowercase())
}

fn ends_mid_word(text: &str) -> bool {
    text.trim_end_matches('$').ends_with(char::is_alphanumeric)
}
