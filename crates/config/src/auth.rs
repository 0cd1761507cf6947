//! A module's `auth`: which of its install's fields goes in which header.

use http::{HeaderName, header};
use lf_base::{Secret, suggest};
use lf_http::{Auth, AuthHeader};
use lf_protocol::{SECRET_HEADER, TEAM_HEADER};
use lf_yaml::{Value, quoted, short};
use serde::Deserialize;

use super::installs::Installs;

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Scheme {
    Bearer,
    SharedSecret,
}

/// An `auth` whose secret is not in the files, and may be in the store.
#[derive(Clone, Debug, PartialEq)]
pub struct AwaitedAuth {
    pub header: AuthHeader,
    /// What the files lack, and how to add it.
    pub advice: String,
}

/// A module's `auth`, as far as the files fill it.
pub(super) struct Declared {
    pub field: String,
    pub auth: Result<Auth, AwaitedAuth>,
}

impl Declared {
    pub fn read(value: &Value<'_>, module: Option<&str>, installs: &Installs) -> Option<Self> {
        let mut table = value.table()?;
        let scheme = table.require("kind", "`bearer` or `shared_secret`").and_then(|it| it.word());
        let field = table.require("field", "the name of the install's field that holds the secret");
        let header = match (scheme, table.take("header")) {
            (Some(Scheme::Bearer), None) => Some(AuthHeader::Bearer),
            (Some(Scheme::Bearer), Some(it)) => {
                it.check(Err("applies only to `kind: shared_secret`"))
            }
            (_, Some(it)) => it.parse(header_name).map(AuthHeader::Named),
            (_, None) => Some(AuthHeader::Named(HeaderName::from_static(SECRET_HEADER))),
        };
        table.finish();
        let (value, module) = (field?, module?);
        let field = value.text()?;
        let auth = match installs
            .of(module)
            .and_then(|install| super::field(&install.fields, field))
        {
            Some(secret) => {
                Ok(Auth { secret: value.check(fit_for_header(field, secret))?, header: header? })
            }
            None => Err(AwaitedAuth { header: header?, advice: missing(field, module, installs) }),
        };
        Some(Self { field: field.to_owned(), auth })
    }
}

pub(super) fn header_name(text: &str) -> Result<HeaderName, String> {
    let name: HeaderName = text.parse().map_err(|_| {
        format!("{} is not a header's name; use letters, digits and `-`", quoted(text))
    })?;
    let taken = [
        header::CONNECTION,
        header::CONTENT_LENGTH,
        header::CONTENT_TYPE,
        header::HOST,
        header::TRANSFER_ENCODING,
    ];
    if taken.contains(&name) || name == TEAM_HEADER {
        return Err(format!("`{name}` has another use in every call; choose another header"));
    }
    Ok(name)
}

pub(super) fn fit_for_header(field: &str, secret: &Secret) -> Result<Secret, String> {
    let text = secret.expose();
    let flaw = if text.is_empty() {
        "is empty; give it a value"
    } else if text.trim() != text {
        "starts or ends with a space or a line break, which a header cannot carry; remove it"
    } else if !text.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
        "cannot go in a header; use printable ASCII only"
    } else {
        return Ok(secret.clone());
    };
    Err(format!("the install's {} {flaw}", quoted(field)))
}

fn missing(field: &str, module: &str, installs: &Installs) -> String {
    let file = short(&installs.file);
    let Some(install) = installs.of(module) else {
        return format!(
            "the module has no install; add `{module}: {{ module: {module}, {field}: … }}` to {file}"
        );
    };
    let hint = match suggest::nearest(field, install.fields.keys().map(String::as_str)) {
        Some(nearest) => format!("did you mean `{nearest}`?"),
        None => format!("add it in {file}"),
    };
    format!("the install {} has no field {}; {hint}", quoted(&install.entry), quoted(field))
}
