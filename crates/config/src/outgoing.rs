//! An install's `outgoing_*` fields: how to authenticate to a proxy in front of a remote module.

use std::collections::BTreeMap;

use OutgoingError::{Bad, Incomplete};
use http::HeaderName;
use http::header::AUTHORIZATION;
use lf_base::{Secret, suggest};
use lf_http::{AuthHeader, Outgoing, OutgoingToken};
use lf_protocol::Origin;
use lf_yaml::quoted;

use crate::scalars::header_name;

const FIELDS: [&str; 4] =
    ["outgoing_auth", "outgoing_audience", "outgoing_header", "outgoing_token"];
/// Cloud Run reads this in preference to `authorization`, which it then passes on.
const SERVERLESS: HeaderName = HeaderName::from_static("x-serverless-authorization");

/// What is wrong with the fields. No message quotes a value, which could be a misplaced token.
#[derive(Debug, thiserror::Error)]
pub enum OutgoingError {
    /// A field is missing.
    #[error("the install has {0}")]
    Incomplete(&'static str),
    /// A field's name or value is invalid.
    #[error("the install's {0}")]
    Bad(String),
}

/// Reads the fields of a module at `origin`, whose own secret goes in `auth_header`.
pub(crate) fn read(
    install: &BTreeMap<String, Secret>,
    origin: &Origin,
    auth_header: Option<&AuthHeader>,
) -> Result<Option<Outgoing>, OutgoingError> {
    let mut given = install.keys().filter(|name| name.starts_with("outgoing_"));
    if let Some(name) = given.clone().find(|name| !FIELDS.contains(&name.as_str())) {
        let hint = suggest::hint(name, &FIELDS);
        return Err(Bad(format!("{} is unknown; {hint}", quoted(name))));
    }
    if given.next().is_none() {
        return Ok(None);
    }
    let field = |name: &str| install.get(name).map(Secret::expose);
    let header = header(field("outgoing_header"), auth_header)?;
    let token = match field("outgoing_auth") {
        Some("bearer") => OutgoingToken::Fixed(token(field("outgoing_token"))?),
        Some("google-identity") => OutgoingToken::GoogleIdentity {
            audience: audience(field("outgoing_audience"), origin)?,
        },
        Some(_) => return Err(Bad("`outgoing_auth` must be `bearer` or `google-identity`".into())),
        None => {
            return Err(Incomplete(
                "`outgoing_*` fields and no `outgoing_auth`; add `bearer` or `google-identity`",
            ));
        }
    };
    Ok(Some(Outgoing { header, token }))
}

fn token(given: Option<&str>) -> Result<Secret, OutgoingError> {
    let text =
        given.ok_or(Incomplete("`outgoing_auth: bearer` and no `outgoing_token`; add one"))?;
    if text.is_empty() || !text.bytes().all(|byte| byte.is_ascii_graphic()) {
        let rule = "printable ASCII with no space or line break";
        return Err(Bad(format!("`outgoing_token` must be {rule}; give it without `Bearer`")));
    }
    Ok(Secret::new(text.into()))
}

fn audience(given: Option<&str>, origin: &Origin) -> Result<String, OutgoingError> {
    let spell = |scheme, authority: &str, default_port: &str| {
        let authority = authority.strip_suffix(default_port).unwrap_or(authority);
        Ok(format!("{scheme}://{}", authority.to_ascii_lowercase()))
    };
    match (given, origin) {
        (Some(""), _) => Err(Bad("`outgoing_audience` is empty; fill it in or remove it".into())),
        (Some(given), _) => Ok(given.into()),
        (None, Origin::Https(authority)) => spell("https", authority.as_str(), ":443"),
        (None, Origin::Http(authority)) => spell("http", authority.as_str(), ":80"),
        (None, Origin::Unix(_)) => {
            Err(Incomplete("no `outgoing_audience`, and a socket has no origin to use; add one"))
        }
    }
}

fn header(given: Option<&str>, auth: Option<&AuthHeader>) -> Result<HeaderName, OutgoingError> {
    let own = auth.map(|own| match own {
        AuthHeader::Bearer => AUTHORIZATION,
        AuthHeader::Named(name) => name.clone(),
    });
    let unfit = |error| Bad(format!("`outgoing_header` {error}; choose another header"));
    match given.map(header_name) {
        Some(Err(_)) => Err(unfit("is no header's name, or has another use in every call")),
        Some(Ok(name)) if own == Some(name.clone()) => Err(unfit("holds the module's own secret")),
        Some(Ok(name)) => Ok(name),
        None if own == Some(AUTHORIZATION) => Ok(SERVERLESS),
        None => Ok(AUTHORIZATION),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_audience_is_the_origin_as_a_browser_spells_it() {
        for (url, origin) in [
            ("https://Shop.example:443/a?b", "https://shop.example"),
            ("https://shop.example:8443/", "https://shop.example:8443"),
            ("http://[::1]:80/", "http://[::1]"),
        ] {
            let address: lf_protocol::Address = url.parse().unwrap();
            assert_eq!(audience(None, &address.origin).unwrap(), origin);
        }
    }
}
