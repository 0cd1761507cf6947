//! Arguments that hold JSON.

use anyhow::{Context, anyhow};
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::exit::Usage;

/// Parses JSON that was typed at a shell.
pub fn parse<T: DeserializeOwned>(text: &str) -> anyhow::Result<T> {
    serde_json::from_str(text.trim_start_matches('\u{feff}'))
        .map_err(|error| anyhow!("{error}; in a shell, put JSON in single quotes"))
}

/// Reads JSON from `argument`, or from stdin if that is `-`. `what` names it in the error.
pub fn read(what: &str, argument: &str) -> anyhow::Result<Box<RawValue>> {
    let text = match argument {
        "-" => std::io::read_to_string(std::io::stdin()).context("cannot read stdin")?,
        text => text.to_owned(),
    };
    Ok(parse(&text).map_err(|error| Usage(format!("cannot read {what} as JSON: {error}")))?)
}

pub fn read_optional(what: &str, argument: Option<&str>) -> anyhow::Result<Option<Box<RawValue>>> {
    argument.map(|argument| read(what, argument)).transpose()
}
