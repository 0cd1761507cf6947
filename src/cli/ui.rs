//! Writing for people and for programs. Results go to stdout, and all else to stderr.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use anstyle::{AnsiColor, Style};
use clap::builder::Styles;
use comfy_table::{Table, presets};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use lf_base::json;
use lf_supervisor::logs::plain;
use serde::Serialize;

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
pub fn print(text: impl Display) -> anyhow::Result<()> {
    Ok(writeln!(anstream::stdout(), "{text}").map_err(OutputClosed)?)
}

/// Prints JSON: indented on a terminal, and on one line elsewhere.
pub fn print_json(value: &(impl Serialize + ?Sized)) -> anyhow::Result<()> {
    let value = serde_json::value::to_raw_value(value)?;
    let render = if io::stdout().is_terminal() { json::pretty } else { json::compact };
    print_bytes((render(&value) + "\n").as_bytes())
}

pub fn print_bytes(bytes: &[u8]) -> anyhow::Result<()> {
    let mut stdout = io::stdout().lock();
    Ok(stdout.write_all(bytes).and_then(|()| stdout.flush()).map_err(OutputClosed)?)
}

/// Tells the user something that is not the result. A closed stderr is ignored.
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

/// Whether `stream` is a terminal that wants colour, going by `NO_COLOR` and the like.
pub fn shows_colour(stream: &impl anstream::stream::RawStream) -> bool {
    anstream::AutoStream::choice(stream) != anstream::ColorChoice::Never
}

/// Makes text fit for a table: no control characters, one line, and `-` if it is empty.
pub fn cell(text: &str) -> String {
    if text.is_empty() { "-".into() } else { plain(text).replace(['\n', '\t'], " ") }
}

/// The name that an enum's variant has in JSON.
pub fn word(variant: &impl Serialize) -> String {
    serde_json::to_string(variant).unwrap_or_default().trim_matches('"').to_owned()
}

/// Aligned columns of [`cell`]s, a line for each row, under a dimmed header.
pub fn table<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let rows = rows.into_iter().map(|row| row.map(|text| cell(&text)));
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header).add_rows(rows);
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    let mut lines = table.lines();
    let header = format!("{DIM}{}{DIM:#}", lines.next().unwrap_or_default().trim_end());
    lines.fold(header, |all, line| all + "\n" + line.trim_end())
}

/// A [`table`], unless there are no rows.
pub fn table_if_any<const N: usize>(
    header: [&str; N],
    rows: impl ExactSizeIterator<Item = [String; N]>,
) -> Option<String> {
    (rows.len() > 0).then(|| table(header, rows))
}

/// A progress line. It is drawn only if stderr is a terminal, and erased when it is dropped.
pub fn spinner(template: &str) -> anyhow::Result<ProgressBar> {
    let style = ProgressStyle::with_template(template)?;
    Ok(ProgressBar::new_spinner().with_style(style).with_finish(ProgressFinish::AndClear))
}

/// `1 module`, `2 modules`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// `2 modules`, `1 process`, `1 module and 2 processes`.
pub fn count_units(modules: usize, processes: usize) -> String {
    let of_processes = format!("{processes} process{}", if processes == 1 { "" } else { "es" });
    match (modules, processes) {
        (_, 0) => count(modules, "module"),
        (0, _) => of_processes,
        _ => format!("{} and {of_processes}", count(modules, "module")),
    }
}

/// Opens `url`. A failure is ignored, since the caller has printed the address too.
pub fn open_in_browser(url: &str) {
    let opener = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };
    let mut command = Command::new(std::env::var_os("BROWSER").unwrap_or_else(|| opener.into()));
    command.arg(url).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    let _ = command.process_group(0).spawn();
}
