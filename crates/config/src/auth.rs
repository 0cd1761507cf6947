//! A module's `auth`: which of its install's fields goes in which header.

use anyhow::{Result, bail};
use http::HeaderName;
use lf_base::{Secret, suggest};
use lf_http::{Auth, AuthHeader};
use lf_protocol::SECRET_HEADER;
use lf_yaml::{Value, quoted, short};
use serde::Deserialize;

use crate::installs::{self, Installs};
use crate::scalars::header_name;

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Scheme {
    Bearer,
    SharedSecret,
}

/// An `auth` whose secret is not in the project's files. The store may hold it.
#[derive(Clone, Debug, PartialEq)]
pub struct AwaitedAuth {
    pub header: AuthHeader,
    /// What the files lack, and how to add it.
    pub advice: String,
}

/// A module's `auth`. It is awaited if the files do not hold its secret.
pub(crate) struct DeclaredAuth {
    pub field: String,
    pub auth: Result<Auth, AwaitedAuth>,
}

impl DeclaredAuth {
    pub fn read(value: &Value<'_>, module: Option<&str>, installs: &Installs) -> Option<Self> {
        let mut table = value.table()?;
        let scheme = table.require_with("kind", "`bearer` or `shared_secret`", Value::word);
        let field = table.require("field", "the name of the install's field that holds the secret");
        let header = match (scheme, table.take("header")) {
            (Some(Scheme::Bearer), None) => Some(AuthHeader::Bearer),
            (Some(Scheme::Bearer), Some(name)) => {
                name.check(Err("applies only to `kind: shared_secret`"))
            }
            (_, Some(name)) => name.parse(header_name).map(AuthHeader::Named),
            (_, None) => Some(AuthHeader::Named(HeaderName::from_static(SECRET_HEADER))),
        };
        table.finish();
        let (value, module) = (field?, module?);
        let field = value.text()?;
        let secret =
            installs.of(module).and_then(|install| installs::field(&install.fields, field));
        let auth = match secret {
            Some(secret) => {
                Ok(Auth { secret: value.check(header_secret(field, secret))?, header: header? })
            }
            None => Err(AwaitedAuth { header: header?, advice: missing(field, module, installs) }),
        };
        Some(Self { field: field.to_owned(), auth })
    }
}

pub(crate) fn header_secret(field: &str, secret: &Secret) -> Result<Secret> {
    let text = secret.expose();
    let error = if text.is_empty() {
        "is empty; give it a value"
    } else if text.trim() != text {
        "starts or ends with a space or a line break, which a header cannot carry; remove it"
    } else if !text.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
        "cannot go in a header; use printable ASCII only"
    } else {
        return Ok(secret.clone());
    };
    bail!("the install's {} {error}", quoted(field))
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
