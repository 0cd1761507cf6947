//! A module's `command`. No shell runs it, so whatever needs one is refused.

use std::iter::zip;
use std::path::Path;

use anyhow::{Result, anyhow, bail, ensure};
use lf_yaml::{Value, Variables};

use crate::scalars::variable_name;

const SHELLS: [&str; 7] = ["sh", "ash", "bash", "dash", "ksh", "mksh", "zsh"];
/// What only a shell understands, unless it is quoted.
const SHELL_SYNTAX: [&str; 10] = ["&&", "||", "|", "&", ";", "<", ">", "`", "*", "\n"];

pub(crate) struct CommandLine {
    pub program: String,
    pub args: Vec<String>,
    /// The variables that a shell's script has in `${…}`. They reach the shell through its
    /// environment, since a value that was pasted into the script would be run as code.
    pub script_variables: Vec<String>,
}

struct Word<'a> {
    text: String,
    /// Whether a string `command` has the word's `~` in quotes.
    is_tilde_quoted: bool,
    place: Value<'a>,
}

impl CommandLine {
    pub fn read(value: &Value<'_>, variables: &Variables<'_>) -> Option<Self> {
        let words = if value.is_list() { list(value)? } else { string(value)? };
        Self::expand(&words, value, variables)
    }

    /// Reads a program that is one word, whatever spaces it has, and a list of its arguments.
    pub fn with_args(
        program: &Value<'_>,
        args: &Value<'_>,
        variables: &Variables<'_>,
    ) -> Option<Self> {
        let (first, rest) = (list(program), list(args));
        Self::expand(&Vec::from_iter(first?.into_iter().chain(rest?)), program, variables)
    }

    fn expand(words: &[Word<'_>], value: &Value<'_>, variables: &Variables<'_>) -> Option<Self> {
        let script = script_index(words);
        let mut script_variables = Vec::new();
        let expand = |(index, Word { text, is_tilde_quoted, place }): (usize, &Word<'_>)| {
            if script == Some(index) {
                script_variables.extend(variables.braced_names(text).into_iter().map(String::from));
                return Some(variables.script(text));
            }
            let expanded =
                if *is_tilde_quoted { variables.expand(text) } else { variables.argument(text) };
            place.check(expanded)
        };
        // Collected first, so that every bad word is reported.
        let words: Vec<_> = words.iter().enumerate().map(expand).collect();
        let mut words = words.into_iter().collect::<Option<Vec<_>>>()?.into_iter();
        let program = value.check(program(words.next().unwrap_or_default()))?;
        Some(Self { program, args: words.collect(), script_variables })
    }
}

/// The words of a script that is one command, with nothing expanded. Any other script has none.
pub(crate) fn simple_words(script: &str) -> Vec<String> {
    let is_simple = refuse_shell_syntax(mask_quoted(script).trim()).is_ok();
    shell_words::split(script).ok().filter(|_| is_simple).unwrap_or_default()
}

fn list<'a>(value: &Value<'a>) -> Option<Vec<Word<'a>>> {
    let word = |place: Value<'a>| {
        Some(Word { text: place.written()?.into(), is_tilde_quoted: false, place })
    };
    value.items().into_iter().map(word).collect::<Vec<_>>().into_iter().collect()
}

fn string<'a>(value: &Value<'a>) -> Option<Vec<Word<'a>>> {
    let text = value.written()?.trim();
    let unclosed = |error| anyhow!("{error}; close it, or write a list");
    let words = value.check(shell_words::split(text).map_err(unclosed))?;
    let unquoted = mask_quoted(text);
    value.check(refuse_shell_syntax(unquoted.trim()))?;
    let word = |(text, masked): (String, &str)| Word {
        text,
        is_tilde_quoted: !masked.contains('~'),
        place: value.clone(),
    };
    Some(
        zip(words, unquoted.split([' ', '\t']).filter(|word| !word.is_empty())).map(word).collect(),
    )
}

/// `text` without its comments, and with `_` for whatever is quoted or escaped.
fn mask_quoted(text: &str) -> String {
    let (mut masked, mut quote) = (String::new(), None);
    let mut chars = text.chars().peekable();
    while let Some(c) = chars.next() {
        match (quote, c) {
            (None | Some('"'), '\\') => {
                masked.extend(chars.next().filter(|&c| c != '\n').map(|_| '_'))
            }
            (None, '#') if masked.is_empty() || masked.ends_with([' ', '\t', '\n']) => {
                while chars.next_if(|&c| c != '\n').is_some() {}
            }
            (None, '\'' | '"') => {
                quote = Some(c);
                masked.push('_');
            }
            (None, _) => masked.push(c),
            (Some(open), _) => quote = quote.filter(|_| c != open),
        }
    }
    masked
}

fn refuse_shell_syntax(unquoted: &str) -> Result<()> {
    let Some(found) = SHELL_SYNTAX.into_iter().find(|syntax| unquoted.contains(syntax)) else {
        return Ok(());
    };
    let found = if found == "\n" { "a line break".into() } else { format!("`{found}`") };
    bail!(
        "{found} needs a shell, and none runs; write `[sh, -c, \"…\"]`, or put it in quotes if it \
         is part of an argument"
    )
}

/// Which word is the script of a shell, as in `bash -eu -c SCRIPT`.
fn script_index(words: &[Word<'_>]) -> Option<usize> {
    let mut words = words.iter().map(|word| word.text.as_str()).enumerate();
    let is_shell = |word| {
        Path::new(word).file_name().is_some_and(|name| SHELLS.iter().any(|shell| name == *shell))
    };
    words.find(|&(_, word)| is_shell(word))?;
    let mut options = words.skip_while(|(_, word)| {
        !(word.starts_with('-') && !word.starts_with("--") && word.contains('c'))
    });
    options.find(|(_, word)| !word.starts_with('-')).map(|(index, _)| index)
}

fn program(word: String) -> Result<String> {
    ensure!(!word.is_empty(), "names no program; write it as in `node server.mjs`");
    if let Some(name) = word.split_once('=').and_then(|(name, _)| variable_name(name).ok()) {
        bail!("`{name}=…` needs a shell, and none runs; set it under `env`, as `{name}: …`");
    }
    Ok(word)
}
