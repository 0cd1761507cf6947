//! The user's half of a sign-in: show the provider's page, and carry its redirect to the host.

use std::cell::Cell;
use std::convert::Infallible;
use std::io::{self, BufRead, Read};

use anyhow::{Context, anyhow, bail};
use axum::response::{IntoResponse, Response};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use http::header::{CACHE_CONTROL, X_CONTENT_TYPE_OPTIONS};
use http::{Method, Request, StatusCode};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use lf_api::connections::{
    Connection, MAX_ENTRY, NewConnection, SignIn, SignInRequest, WRONG_STATE,
};
use lf_client::{Client, Error};
use lf_config::Project;
use lf_features::connections::SIGN_IN_TIMEOUT;
use lf_protocol::display_duration;
use tokio::net::TcpStream;
use tokio::sync::mpsc;

use super::redirect::Redirect;
use crate::bundled::BUNDLE;
use crate::cli::fields::is_interactive;
use crate::cli::project::ProjectArg;
use crate::cli::ui;

/// Browsers open connections ahead of need and leave them idle, so several are served at once.
const MAX_CONNECTIONS: usize = 64;

type Outcome = Result<Connection, Error>;

#[derive(clap::Args)]
pub struct BrowserArgs {
    /// Only print the provider's page
    #[arg(long)]
    no_browser: bool,
    /// The port of the redirect, http://127.0.0.1:N/callback [default: `oauth.redirectUri` in
    /// lf.yaml, else a free port]
    #[arg(long, value_name = "N")]
    port: Option<u16>,
    /// The whole redirect, as it is registered at the provider, such as
    /// http://localhost:3000/oauth-callback. Port 0 takes a free one
    #[arg(long, value_name = "URL", conflicts_with = "port")]
    redirect_uri: Option<String>,
}

impl BrowserArgs {
    /// The redirect that the flags ask for, else the project's, else one on a free port.
    fn redirect_uri(&self, project: &ProjectArg) -> anyhow::Result<String> {
        let on_port = |port| format!("http://127.0.0.1:{port}/callback");
        if let Some(uri) = self.redirect_uri.clone().or(self.port.map(on_port)) {
            return Ok(uri);
        }
        // A running host may have variables that this command lacks, so a problem is no failure.
        let (project, _) = Project::inspect(&project.locate()?, BUNDLE);
        Ok(project.redirect_uri.unwrap_or_else(|| on_port(0)))
    }
}

pub async fn run(
    project: &ProjectArg,
    client: &Client,
    entry: &str,
    connection: NewConnection,
    browser: &BrowserArgs,
) -> anyhow::Result<Connection> {
    let redirect = Redirect::listen(&browser.redirect_uri(project)?)?;
    let redirect_uri = redirect.uri.clone();
    let request = SignInRequest { entry: entry.into(), connection, redirect_uri };
    let SignIn { id, url } = client.begin_sign_in(&request).await?;
    ui::say(format_args!("Sign in at this address:\n{url}"));
    if redirect.listeners.is_none() {
        ui::say(format_args!(
            "The browser ends up at {}; paste its whole address here.",
            redirect.uri
        ));
    } else {
        ui::say(format_args!("Waiting for the redirect to {}", redirect.uri));
        ui::say("If the browser is on another machine, paste here the address that it ends up at.");
    }
    if is_interactive() && !browser.no_browser {
        ui::open_in_browser(&url);
    }
    tokio::select! {
        connection = serve(&redirect, client, &id) => connection,
        Some(connection) = pasted(client, &id) => connection,
        () = tokio::time::sleep(SIGN_IN_TIMEOUT) => {
            bail!("no redirect came within {}; try again", display_duration(SIGN_IN_TIMEOUT))
        }
    }
}

/// Finishes the sign-in with an address pasted on stdin, or returns `None` if stdin ends first.
/// At a terminal, the user may try again after a wrong paste.
async fn pasted(client: &Client, id: &str) -> Option<anyhow::Result<Connection>> {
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
            Some((_, query)) => match client.finish_sign_in(id, query).await {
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

/// Returns once a request has ended the sign-in, and the browser has been shown the outcome.
async fn serve(redirect: &Redirect, client: &Client, id: &str) -> anyhow::Result<Connection> {
    // With no listener, only a pasted address can end the sign-in.
    let Some(listeners) = &redirect.listeners else { return std::future::pending().await };
    let mut connections = FuturesUnordered::new();
    loop {
        tokio::select! {
            accepted = listeners.accept(), if connections.len() < MAX_CONNECTIONS => {
                let stream = accepted.context("cannot take the redirect")?;
                connections.push(serve_browser(stream, &redirect.path, client, id));
            }
            Some(ended) = connections.next() => if let Some(outcome) = ended {
                return Ok(outcome?);
            }
        }
    }
}

async fn serve_browser(
    stream: TcpStream,
    path: &str,
    client: &Client,
    id: &str,
) -> Option<Outcome> {
    let ended = Cell::new(None);
    let answer = async |request: Request<Incoming>| {
        let is_redirect = request.method() == Method::GET && request.uri().path() == path;
        let Some(query) = request.uri().query().filter(|_| is_redirect) else {
            return Ok(page(StatusCode::NOT_FOUND, "lf is waiting for a sign-in.".into()));
        };
        let outcome = client.finish_sign_in(id, query).await;
        let response = match &outcome {
            Ok(_) => page(StatusCode::OK, "Signed in. You can close this page.".into()),
            Err(error) => page(StatusCode::BAD_REQUEST, format!("Not signed in: {error}")),
        };
        // A 404 is for a repeat of the request that is ending the sign-in.
        let is_repeat = matches!(outcome, Err(Error::Refused { status: 404, .. }));
        match outcome {
            Err(error) if is_repeat || is_wrong_state(&error) => {
                ui::warn(format_args!("ignored a request: {error}"));
            }
            outcome => ended.set(Some(outcome)),
        }
        Ok::<_, Infallible>(response)
    };
    let mut server = http1::Builder::new();
    // With `half_close`, a browser that leaves does not cancel the exchange of its code.
    server.timer(TokioTimer::new()).keep_alive(false).half_close(true);
    let _ = server.serve_connection(TokioIo::new(stream), service_fn(&answer)).await;
    ended.take()
}

/// Whether the host refused a redirect because it belongs to some other sign-in.
fn is_wrong_state(error: &Error) -> bool {
    matches!(error, Error::Refused { refusal, .. } if refusal.error == WRONG_STATE)
}

/// The page is plain text, since it may quote the provider.
fn page(status: StatusCode, text: String) -> Response {
    let headers = [(X_CONTENT_TYPE_OPTIONS, "nosniff"), (CACHE_CONTROL, "no-store")];
    (status, headers, text + "\n").into_response()
}
