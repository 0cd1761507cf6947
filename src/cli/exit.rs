//! The one place that prints a command's error and picks its exit status.

use std::io::ErrorKind;
use std::process::ExitCode;

use lf_yaml::Problems;

use super::ui;

pub const FAILED: u8 = 1;
pub const BAD_USAGE: u8 = 2;
pub const OUTCOME_UNKNOWN: u8 = 3;

/// A command line that parses, but is invalid.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Usage(pub String);

/// A failure whose message has been printed already, and its exit status.
#[derive(Debug, thiserror::Error)]
#[error("failed with status {0}")]
pub struct Explained(pub u8);

pub fn report(error: &anyhow::Error) -> ExitCode {
    if let Some(&Explained(status)) = error.downcast_ref() {
        return status.into();
    }
    if let Some(ui::OutputClosed(cause)) = error.downcast_ref()
        && cause.kind() == ErrorKind::BrokenPipe
    {
        return ExitCode::SUCCESS;
    }
    match error.downcast_ref::<Problems>() {
        Some(problems) => {
            problems.iter().for_each(ui::error);
            if problems.len() > 1 {
                ui::say(format_args!("{} problems to fix", problems.len()));
            }
        }
        None => ui::error(format_args!("{error:#}")),
    }
    status(error).into()
}

pub fn status(error: &anyhow::Error) -> u8 {
    match error.downcast_ref::<lf_client::Error>() {
        Some(lf_client::Error::Refused { refusal, .. })
            if refusal.error == lf_api::connections::INVALID_ENTRY =>
        {
            BAD_USAGE
        }
        // A store that fails is a plain failure of a command, since most of them only read.
        Some(lf_client::Error::Refused { .. }) => FAILED,
        Some(error) if error.is_outcome_unknown() => OUTCOME_UNKNOWN,
        _ if error.is::<Problems>() || error.is::<Usage>() => BAD_USAGE,
        _ => FAILED,
    }
}
