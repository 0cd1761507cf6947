//! Writing for people and for programs. Results go to stdout, and all else to stderr.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};

use anstream::{AutoStream, ColorChoice};
use anstyle::{AnsiColor, Style};
use clap::builder::Styles;
use serde::Serialize;

use crate::json;
use crate::logs::plain;

pub const GOOD: Style = AnsiColor::Green.on_default().bold();
pub const WARN: Style = AnsiColor::Yellow.on_default().bold();
pub const BAD: Style = AnsiColor::Red.on_default().bold();
pub const TYPE: Style = AnsiColor::Cyan.on_default().bold();
pub const DIM: Style = Style::new().dimmed();
pub const HELP: Styles = Styles::styled()
    .header(GOOD)
    .usage(GOOD)
    .literal(TYPE)
    .placeholder(AnsiColor::Cyan.on_default());

#[derive(Debug, thiserror::Error)]
#[error("cannot write the output")]
pub struct OutputClosed(#[source] pub io::Error);

/// Prints a line of the result. Its styles are dropped unless stdout shows colour.
pub fn print(text: impl Display) -> Result<(), OutputClosed> {
    writeln!(anstream::stdout(), "{text}").map_err(OutputClosed)
}

/// Prints JSON: indented on a terminal, and on one line elsewhere.
pub fn print_json(value: &(impl Serialize + ?Sized)) -> anyhow::Result<()> {
    let value = serde_json::value::to_raw_value(value)?;
    let text =
        if io::stdout().is_terminal() { json::pretty(&value) } else { json::compact(&value) };
    Ok(print_bytes((text + "\n").as_bytes())?)
}

pub fn print_bytes(bytes: &[u8]) -> Result<(), OutputClosed> {
    let mut stdout = io::stdout().lock();
    stdout.write_all(bytes).and_then(|()| stdout.flush()).map_err(OutputClosed)
}

/// Tells the user something that is not the result. With no stderr there is no one to tell.
pub fn say(text: impl Display) {
    let _ = writeln!(anstream::stderr(), "{text}");
}

/// Says what has been done, as in "Stopped acme_crm".
pub fn done(verb: &str, object: impl Display) {
    say(format_args!("{GOOD}{verb}{GOOD:#} {}", plain(&object.to_string())));
}

pub fn note(text: impl Display) {
    say(format_args!("{TYPE}note:{TYPE:#} {}", plain(&text.to_string())));
}

pub fn warn(text: impl Display) {
    say(format_args!("{WARN}warning:{WARN:#} {}", plain(&text.to_string())));
}

pub fn error(text: impl Display) {
    say(format_args!("{BAD}error:{BAD:#} {}", plain(&text.to_string())));
}

/// Whether `stream` is a terminal that wants colour, by `NO_COLOR` and its kin.
pub fn shows_colour(stream: &impl anstream::stream::RawStream) -> bool {
    AutoStream::choice(stream) != ColorChoice::Never
}

/// `1 module`, `2 modules`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
