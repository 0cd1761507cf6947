//! The checks that a plain process's `ready` can ask for.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use lf_base::Backoff;
use lf_config::Ready;
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};

use super::launcher::Launcher;
use crate::service::StartDeadline;

/// No event announces that a process has begun to listen, so it is polled while it starts.
const POLL_BACKOFF: Backoff = Backoff::new(Duration::from_millis(10), Duration::from_millis(250));
/// A port that was published for a container may outlast the command that ran it.
const PORT_RELEASE_TIMEOUT: Duration = Duration::from_secs(1);

/// Fails if another program listens on the port, since that would pass the check for the process.
pub async fn ensure_free(port: u16) -> Result<()> {
    let mut is_taken = false;
    let released = async {
        while is_listening(port).await {
            is_taken = true;
            sleep(PORT_RELEASE_TIMEOUT / 10).await;
        }
    };
    let released = timeout(PORT_RELEASE_TIMEOUT, released).await;
    ensure!(
        released.is_ok() || !is_taken,
        "cannot have port {port}: another program listens on it; stop that, or choose another port"
    );
    Ok(())
}

/// Repeats the process's check until it passes.
pub async fn poll(launcher: &Launcher, deadline: StartDeadline) -> Result<()> {
    let mut last_error = None;
    let passed = async {
        for attempt in 1.. {
            let Err(error) = check(launcher).await else { return };
            last_error = Some(error);
            sleep(POLL_BACKOFF.delay(attempt)).await;
        }
    };
    let outcome = deadline.run("become ready", passed).await;
    outcome.map_err(|late| match last_error {
        Some(error) => anyhow!("{late}: it {error:#}"),
        None => late,
    })
}

/// Makes the check once. An error completes a sentence that begins with "it".
pub async fn check(launcher: &Launcher) -> Result<()> {
    match &launcher.spec.ready {
        Ready::Port(port) => ensure!(is_listening(*port).await, "does not listen on port {port}"),
        Ready::Http(url) => {
            // The query is left out of messages, since it may hold a key.
            let place =
                format!("{}{}", url.authority().map_or("", |host| host.as_str()), url.path());
            let request = http::Request::get(url).body(Default::default())?;
            let answer = lf_http::Client::download(request).await;
            let status = answer.with_context(|| format!("does not answer at {place}"))?.head.status;
            if status.as_u16() >= 400 {
                bail!("answers {status} at {place}");
            }
        }
        Ready::Command(script) => {
            launcher.run(script).await.context("fails its `ready` command")?
        }
        Ready::Running | Ready::Exit | Ready::Log(_) => {}
    }
    Ok(())
}

async fn is_listening(port: u16) -> bool {
    for ip in [IpAddr::from(Ipv4Addr::LOCALHOST), Ipv6Addr::LOCALHOST.into()] {
        let Ok(stream) = TcpStream::connect((ip, port)).await else { continue };
        // A socket that is given the very port that it asks for connects to itself.
        if stream.local_addr().is_ok_and(|own| own.port() != port) {
            return true;
        }
    }
    false
}
