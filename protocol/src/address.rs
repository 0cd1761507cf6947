//! Where a module answers.

use std::ffi::OsString;
use std::fmt;
use std::net::IpAddr;
use std::num::NonZeroU16;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;
use std::str::FromStr;

use http::uri::{Authority, PathAndQuery};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};

use crate::error::ParseError;

/// Everything but RFC 3986's unreserved characters.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// The URL that takes a module's calls: `unix:<path>`, `http+unix://…`, `http://…` or `https://…`.
///
/// ```
/// use lf_protocol::{Address, Origin};
///
/// let address: Address = "http+unix://%2Frun%2Flf.sock/v1/modules/crm?using=alice".parse()?;
/// assert_eq!(address.origin, Origin::Unix("/run/lf.sock".into()));
/// assert_eq!(address.path, "/v1/modules/crm?using=alice");
/// # Ok::<(), lf_protocol::ParseError>(())
/// ```
#[derive(Clone, PartialEq, Eq)]
pub struct Address {
    /// What to connect to.
    pub origin: Origin,
    /// What to ask for there.
    pub path: PathAndQuery,
}

/// The part of an [`Address`] that a connection is made to.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Origin {
    /// Plain HTTP over a Unix socket.
    Unix(PathBuf),
    /// Plain HTTP over TCP.
    Http(Authority),
    /// HTTP over TLS.
    Https(Authority),
}

impl Address {
    /// The root of the socket at `path`.
    pub fn unix(path: impl Into<PathBuf>) -> Self {
        Self::root(Origin::Unix(path.into()))
    }

    /// `http://127.0.0.1:<port>/`.
    pub fn loopback(port: u16) -> Self {
        let Ok(authority) = Authority::try_from(format!("127.0.0.1:{port}")) else {
            unreachable!("an IPv4 address with any 16-bit port is an authority")
        };
        Self::root(Origin::Http(authority))
    }

    fn root(origin: Origin) -> Self {
        Self { origin, path: PathAndQuery::from_static("/") }
    }

    /// Reads the line by which a started module says that it answers: `listening unix:<path>` or
    /// `listening <port>`. Any other line is ordinary output.
    pub fn from_listening_line(line: &str) -> Option<Self> {
        let place = line.trim().strip_prefix("listening ")?;
        match place.strip_prefix("unix:") {
            Some(path) => socket(path.into()).ok().map(Self::root),
            None => port(place).map(Self::loopback),
        }
    }

    /// Whether a secret may be sent here: over a socket, HTTPS or loopback.
    ///
    /// No name is resolved, so a host name other than `localhost` is not loopback, wherever it
    /// points.
    pub fn is_confidential(&self) -> bool {
        let Origin::Http(authority) = &self.origin else { return true };
        let host = authority.host();
        let ip = host.trim_matches(['[', ']']).parse::<IpAddr>();
        host.eq_ignore_ascii_case("localhost") || ip.is_ok_and(|ip| ip.to_canonical().is_loopback())
    }
}

/// An error never repeats the text, which may hold a password or a key.
impl FromStr for Address {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        const SCHEMES: &str =
            "an address starts with `https://`, `http://`, `unix:` or `http+unix://`";

        if let Some(path) = text.strip_prefix("unix:") {
            return Ok(Self::root(socket(path.into())?));
        }
        let (scheme, rest) = text.split_once("://").ok_or_else(|| ParseError::new(SCHEMES))?;
        let rest = rest.split_once('#').map_or(rest, |(rest, _fragment)| rest);
        let (host, target) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
        let origin = match scheme.to_ascii_lowercase().as_str() {
            "https" => Origin::Https(authority(host)?),
            "http" => Origin::Http(authority(host)?),
            "http+unix" if host.is_empty() => {
                let advice =
                    "percent-encode the socket's path, as in `http+unix://%2Frun%2Fcrm.sock/`";
                return Err(ParseError::new(advice));
            }
            "http+unix" => socket(percent_decode_str(host).collect())?,
            _ => return Err(ParseError::new(SCHEMES)),
        };
        let path = format!("/{}", target.strip_prefix('/').unwrap_or(target));
        let path = PathAndQuery::try_from(path).map_err(|cause| {
            let advice = "percent-encode spaces and the like";
            ParseError::new(format!("the path or query is not valid ({cause}); {advice}"))
        })?;
        Ok(Self { origin, path })
    }
}

/// Leaves out the path and the query, which may hold a token or a signature.
impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Address").field("origin", &self.origin).finish_non_exhaustive()
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path = &self.path;
        match &self.origin {
            Origin::Unix(socket) => match socket.to_str() {
                Some(socket) if path == "/" => write!(f, "unix:{socket}"),
                _ => {
                    let host = percent_encode(socket.as_os_str().as_bytes(), ESCAPED);
                    write!(f, "http+unix://{host}{path}")
                }
            },
            Origin::Http(authority) => write!(f, "http://{authority}{path}"),
            Origin::Https(authority) => write!(f, "https://{authority}{path}"),
        }
    }
}

fn socket(path: Vec<u8>) -> Result<Origin, ParseError> {
    if path.is_empty() {
        let advice = "the socket's path is missing; write it as in `unix:/run/crm.sock`";
        return Err(ParseError::new(advice));
    }
    if path.contains(&0) {
        return Err(ParseError::new("a socket's path cannot hold a NUL byte"));
    }
    Ok(Origin::Unix(OsString::from_vec(path).into()))
}

fn authority(text: &str) -> Result<Authority, ParseError> {
    if text.contains('@') {
        let advice = "an address cannot hold a user name or password; declare `auth` instead";
        return Err(ParseError::new(advice));
    }
    if text.is_empty() || text.starts_with(':') {
        return Err(ParseError::new("the host is missing, as in `https://crm.example/path`"));
    }
    const BAD_HOST: &str =
        "the host is not a valid name or IP address; an IPv6 address goes in brackets";
    let authority = Authority::try_from(text).map_err(|_| ParseError::new(BAD_HOST))?;
    // `Authority` takes anything between brackets and anything for a port.
    let host = authority.host();
    if host.contains(['[', ']']) && format!("{host}:1").parse::<std::net::SocketAddrV6>().is_err() {
        return Err(ParseError::new(BAD_HOST));
    }
    match text.strip_prefix(host) {
        Some(rest) if rest.is_empty() || rest.strip_prefix(':').and_then(port).is_some() => {
            Ok(authority)
        }
        _ => Err(ParseError::new("the port must be a number from 1 to 65535")),
    }
}

fn port(digits: &str) -> Option<u16> {
    digits.parse().ok().filter(|_| !digits.starts_with('+')).map(NonZeroU16::get)
}
