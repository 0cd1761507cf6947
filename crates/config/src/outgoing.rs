//! An install's `outgoing_*` fields: how to pass the sign-in that stands before a remote module.

use OutgoingError::{Bad, Incomplete};
use http::HeaderName;
use http::header::AUTHORIZATION;
use lf_base::{Secret, suggest};
use lf_http::{AuthHeader, Outgoing, OutgoingToken};
use lf_protocol::Origin;
use lf_yaml::quoted;

use super::auth::header_name;
use super::{ModuleSpec, Source};

const FIELDS: [&str; 4] =
    ["outgoing_auth", "outgoing_audience", "outgoing_header", "outgoing_token"];
/// Cloud Run reads this in preference to `authorization`, which it then passes on.
const SERVERLESS: HeaderName = HeaderName::from_static("x-serverless-authorization");

/// What is wrong with the fields. It quotes no value, which could be a token in the wrong field.
#[derive(Debug, thiserror::Error)]
pub enum OutgoingError {
    /// A field is missing.
    #[error("the install has {0}")]
    Incomplete(&'static str),
    /// A field's name or value is of no use.
    #[error("the install's {0}")]
    Bad(String),
}

impl ModuleSpec {
    /// What the install of a remote module asks for.
    pub fn outgoing(&self) -> Result<Option<Outgoing>, OutgoingError> {
        let Source::Remote { address, .. } = &self.source else { return Ok(None) };
        let mut given = self.install.keys().filter(|name| name.starts_with("outgoing_"));
        if let Some(name) = given.clone().find(|name| !FIELDS.contains(&name.as_str())) {
            return Err(Bad(format!(
                "{} is unknown; {}",
                quoted(name),
                suggest::hint(name, &FIELDS)
            )));
        }
        if given.next().is_none() {
            return Ok(None);
        }
        let field = |name: &str| self.install.get(name).map(Secret::expose);
        let header = header(field("outgoing_header"), self)?;
        let token = match field("outgoing_auth") {
            Some("bearer") => OutgoingToken::Fixed(token(field("outgoing_token"))?),
            Some("google-identity") => OutgoingToken::GoogleIdentity {
                audience: audience(field("outgoing_audience"), &address.origin)?,
            },
            Some(_) => {
                return Err(Bad("`outgoing_auth` must be `bearer` or `google-identity`".into()));
            }
            None => {
                return Err(Incomplete(
                    "`outgoing_*` fields and no `outgoing_auth`; add `bearer` or `google-identity`",
                ));
            }
        };
        Ok(Some(Outgoing { header, token }))
    }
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

fn header(given: Option<&str>, spec: &ModuleSpec) -> Result<HeaderName, OutgoingError> {
    let own = spec.auth.as_ref().map(|auth| &auth.header);
    let own = own.or(spec.awaited_auth.as_ref().map(|auth| &auth.header)).map(|own| match own {
        AuthHeader::Bearer => AUTHORIZATION,
        AuthHeader::Named(name) => name.clone(),
    });
    let unfit = |why| Bad(format!("`outgoing_header` {why}; choose another header"));
    match given.map(header_name) {
        Some(Err(_)) => Err(unfit("is no header's name, or has another use in every call")),
        Some(Ok(name)) if own.as_ref() == Some(&name) => {
            Err(unfit("holds the module's own secret"))
        }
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
