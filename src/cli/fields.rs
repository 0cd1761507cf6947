//! Values for an entry's fields: from flags, from stdin, or typed at a terminal.
//!
//! The values may be secrets, so no message here quotes one.

use std::collections::BTreeMap;
use std::io::{self, IsTerminal, Read, Write};

use anyhow::{Context, bail};
use lf_api::connections::{FormField, FormValues, MAX_ENTRY, Source};
use lf_supervisor::logs::plain;
use serde_json::value::RawValue;
use tokio::task::spawn_blocking;

use super::exit::Usage;
use super::ui::{self, DIM, TYPE};

#[derive(clap::Args)]
pub struct FieldArgs {
    /// A field's value; an empty one removes it. Other users can see a command's arguments
    #[arg(long, value_name = "NAME=VALUE")]
    set: Vec<String>,
    /// Take a field's value from an environment variable
    #[arg(long, value_name = "NAME=VARIABLE")]
    set_env: Vec<String>,
    /// Read fields from stdin, as a JSON object or as NAME=VALUE lines
    #[arg(long)]
    stdin: bool,
}

impl FieldArgs {
    fn is_empty(&self) -> bool {
        self.set.is_empty() && self.set_env.is_empty() && !self.stdin
    }

    /// The values from the flags. Without any flag, a piped stdin is read.
    pub async fn read_or_piped(&self) -> anyhow::Result<FormValues> {
        if self.is_empty() && !is_interactive() { read_stdin().await } else { self.read().await }
    }

    /// The values from the flags. `--set` overrides `--set-env`, which overrides `--stdin`.
    pub async fn read(&self) -> anyhow::Result<FormValues> {
        let mut answers = if self.stdin { read_stdin().await? } else { FormValues::new() };
        for text in &self.set_env {
            let (name, variable) = split_pair(text, "--set-env takes NAME=VARIABLE")?;
            let value = std::env::var(variable).ok().filter(|value| !value.is_empty());
            let unset = || Usage(format!("the variable for `{name}` is unset or empty; export it"));
            answers.insert(name.into(), value.ok_or_else(unset)?);
        }
        for text in &self.set {
            let (name, value) = split_pair(text, "--set takes NAME=VALUE")?;
            answers.insert(name.into(), value.into());
        }
        Ok(answers)
    }

    /// At a terminal, prompts for values and adds them to `answers`. If any flag was given, only
    /// the required fields that are still missing are asked for.
    pub async fn ask(&self, form: &[FormField], answers: &mut FormValues) -> anyhow::Result<()> {
        if !is_interactive() || self.stdin {
            return Ok(());
        }
        for question in form {
            let is_needed = !question.optional && question.source.is_none();
            if answers.contains_key(&question.name) || !(is_needed || self.is_empty()) {
                continue;
            }
            if matches!(question.source, Some(Source::File)) {
                ui::note(format_args!("`{}` is set by the secrets file", question.name));
                continue;
            }
            let mut answer = prompt(question).await?;
            while answer.is_empty() && is_needed {
                answer = prompt(question).await?;
            }
            answers.extend((!answer.is_empty()).then(|| (question.name.clone(), answer)));
        }
        Ok(())
    }
}

pub fn is_interactive() -> bool {
    io::stdin().is_terminal()
}

async fn prompt(question: &FormField) -> anyhow::Result<String> {
    let FormField { name, label, secret, optional, source } = question.clone();
    let label = label.map(|label| format!(" ({})", plain(&label))).unwrap_or_default();
    let hint = match (source, optional) {
        (Some(_), _) => " [Enter keeps it]",
        (None, true) => " [optional]",
        (None, false) => "",
    };
    write!(anstream::stderr(), "{TYPE}{}{TYPE:#}{label}{DIM}{hint}{DIM:#}: ", plain(&name))?;
    // Stdin is read on a thread, so that a temporary host keeps serving.
    let typed = spawn_blocking(move || match secret {
        true => rpassword::read_password(),
        false => io::stdin().lines().next().unwrap_or(Err(io::ErrorKind::UnexpectedEof.into())),
    });
    Ok(typed.await?.with_context(|| format!("no value was typed for `{name}`"))?.trim().into())
}

async fn read_stdin() -> anyhow::Result<FormValues> {
    let read = spawn_blocking(|| io::read_to_string(io::stdin().take(MAX_ENTRY as u64 + 1)));
    let text = read.await?.context("cannot read stdin")?;
    if text.len() > MAX_ENTRY {
        bail!(Usage(format!("stdin holds more than {MAX_ENTRY} bytes, too many for one entry")));
    }
    let text = text.trim_start_matches('\u{feff}');
    Ok(if text.trim_start().starts_with('{') { parse_object(text) } else { parse_lines(text) }?)
}

fn parse_object(text: &str) -> Result<FormValues, Usage> {
    let object: BTreeMap<String, &RawValue> = serde_json::from_str(text)
        .map_err(|error| Usage(format!("cannot read stdin as JSON: {error}")))?;
    // A value that is not a string is kept as JSON text: a number, or a service account's key.
    let value = |raw: &RawValue| match serde_json::from_str::<Option<String>>(raw.get()) {
        Ok(text) => text.unwrap_or_default(),
        Err(_) => raw.get().into(),
    };
    Ok(object.into_iter().map(|(name, raw)| (name, value(raw))).collect())
}

fn parse_lines(text: &str) -> Result<FormValues, Usage> {
    let numbered = text.lines().map(str::trim).zip(1..);
    let read = |(line, number)| {
        let (name, value) = split_pair(line, &format!("line {number} of stdin is not NAME=VALUE"))?;
        let value = value.trim_start();
        let within = |quote| value.strip_prefix(quote)?.strip_suffix(quote);
        Ok((name.into(), within('"').or(within('\'')).unwrap_or(value).into()))
    };
    numbered.filter(|(line, _)| !line.is_empty() && !line.starts_with('#')).map(read).collect()
}

fn split_pair<'a>(text: &'a str, message: &str) -> Result<(&'a str, &'a str), Usage> {
    let pair = text.split_once('=').map(|(name, value)| (name.trim(), value));
    pair.filter(|(name, _)| !name.is_empty()).ok_or_else(|| Usage(message.into()))
}
