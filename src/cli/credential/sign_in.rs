//! The user's half of a sign-in: show the provider's page, and carry its redirect to the host.

use std::io::{self, BufRead, Read};

use anyhow::{anyhow, bail};
use lf_api::connections::{Connection, MAX_ENTRY, NewConnection, SignIn, SignInRequest};
use lf_client::{Client, Error};
use lf_features::connections::SIGN_IN_TIMEOUT;
use lf_protocol::display_duration;
use tokio::sync::mpsc;

use super::redirect::{Listener, is_wrong_state};
use crate::cli::fields::is_interactive;
use crate::cli::ui;

#[derive(clap::Args)]
pub struct BrowserArgs {
    /// Only print the provider's page
    #[arg(long)]
    no_browser: bool,
    /// The port of the redirect, http://127.0.0.1:N/callback [default: a free one]
    #[arg(long, value_name = "N")]
    port: Option<u16>,
}

pub async fn run(
    client: &Client,
    entry: &str,
    connection: NewConnection,
    browser: &BrowserArgs,
) -> anyhow::Result<Connection> {
    let listener = Listener::bind(browser.port.unwrap_or(0))?;
    let request = SignInRequest { entry: entry.into(), connection, redirect_uri: listener.uri()? };
    let SignIn { id, url } = client.begin_sign_in(&request).await?;
    ui::say("Sign in at this address:");
    ui::say(&url);
    ui::say(format_args!(
        "Waiting for the redirect to {}\nIf the browser is on another machine, paste here the \
         address that it ends up at.",
        request.redirect_uri
    ));
    if is_interactive() && !browser.no_browser {
        crate::cli::browser::open(&url);
    }
    let finish = async |query: &str| client.finish_sign_in(&id, query).await;
    tokio::select! {
        connection = listener.serve(&finish) => connection,
        Some(connection) = pasted(&finish) => connection,
        () = tokio::time::sleep(SIGN_IN_TIMEOUT) => {
            bail!("no redirect came within {}; try again", display_duration(SIGN_IN_TIMEOUT))
        }
    }
}

/// Finishes the sign-in with an address pasted on stdin, or returns `None` if stdin ends first.
/// At a terminal, the user may try again after a wrong paste.
async fn pasted(
    finish: &impl AsyncFn(&str) -> Result<Connection, Error>,
) -> Option<anyhow::Result<Connection>> {
    let mut lines = stdin_lines();
    loop {
        let line = lines.recv().await?;
        let address = line.trim().trim_matches(['"', '\'']);
        if address.is_empty() {
            continue;
        }
        let query = address.split('#').next().and_then(|address| address.split_once('?'));
        let mistake = match query {
            None => anyhow!(
                "that is no redirect; paste the whole address, or give fields with `--stdin`"
            ),
            Some((_, query)) => match finish(query).await {
                Err(error) if is_wrong_state(&error) => error.into(),
                outcome => return Some(outcome.map_err(Into::into)),
            },
        };
        if !is_interactive() {
            return Some(Err(mistake));
        }
        ui::warn(mistake);
    }
}

/// A read of stdin cannot be cancelled, so its thread ends with the process.
fn stdin_lines() -> mpsc::Receiver<String> {
    let (send, lines) = mpsc::channel(1);
    std::thread::spawn(move || {
        let mut lines = io::stdin().lock().take(MAX_ENTRY as u64).lines().map_while(Result::ok);
        lines.try_for_each(|line| send.blocking_send(line))
    });
    lines
}
