//! A process's `ready`, which says when what comes after the process may start.

use std::net::IpAddr;

use anyhow::{Result, bail, ensure};
use http::Uri;
use lf_protocol::Address;
use lf_yaml::{Table, Value, quoted};

use crate::scalars::{non_empty, number};

const FORMS: &str = "write `exit`, or a mapping with one of port, http, log, command";

#[derive(Clone, Debug, PartialEq)]
pub enum Ready {
    /// No `ready` key: the process has started, and has not failed at once.
    Running,
    /// The process is a one-off, and has exited with status 0.
    Exit,
    /// This port of `localhost` takes a connection.
    Port(u16),
    /// A GET of this URL is answered with a status below 400.
    Http(Uri),
    /// The process has printed a line that holds this text.
    Log(String),
    /// This shell script has exited with status 0.
    Command(String),
}

impl Ready {
    pub(crate) fn read(value: &Value<'_>) -> Option<Self> {
        if value.is_mapping() {
            return value.with_table(Self::read_check);
        }
        value.parse(|text| match text {
            "exit" => Ok(Self::Exit),
            _ => Err(format!("unknown value {}; {FORMS}", quoted(text))),
        })
    }

    fn read_check(table: &mut Table<'_>) -> Option<Self> {
        let port = |text| number(text, 1, u16::MAX.into()).map(|port| Self::Port(port as u16));
        let script = |value: Value<'_>| value.check(non_empty(value.written()?));
        let checks = [
            table.take("port").map(|value| value.parse(port)),
            table.take("http").map(|value| value.parse(url).map(Self::Http)),
            table.take("log").map(|value| value.parse(non_empty).map(Self::Log)),
            table.take("command").map(|value| script(value).map(Self::Command)),
        ];
        let mut given = checks.into_iter().flatten();
        match (given.next(), given.next()) {
            (Some(only), None) => only,
            _ => {
                table.refuse(format!("takes exactly one check; {FORMS}"));
                None
            }
        }
    }

    /// The port of this machine on which the process is to listen, if the check names one.
    pub fn port(&self) -> Option<u16> {
        match self {
            Self::Port(port) => Some(*port),
            Self::Http(url) => {
                let host = url.host()?.trim_matches(['[', ']']);
                let is_local = |ip: IpAddr| ip.is_loopback() || ip.is_unspecified();
                let usual = if url.scheme_str() == Some("https") { 443 } else { 80 };
                (host.eq_ignore_ascii_case("localhost") || host.parse().is_ok_and(is_local))
                    .then(|| url.port_u16().unwrap_or(usual))
            }
            Self::Running | Self::Exit | Self::Log(_) | Self::Command(_) => None,
        }
    }

    /// Whether the check can be made again while the process runs, as `health` does.
    pub(crate) fn is_repeatable(&self) -> bool {
        matches!(self, Self::Port(_) | Self::Http(_) | Self::Command(_))
    }
}

fn url(text: &str) -> Result<Uri> {
    const FORM: &str = "write a URL, as in `http://localhost:3000/health`";
    let Ok(url) = text.parse::<Uri>() else { bail!(FORM) };
    ensure!(matches!(url.scheme_str(), Some("http" | "https")), FORM);
    text.parse::<Address>()?;
    Ok(url)
}
