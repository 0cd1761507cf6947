//! The rules for each kind of declaration in a manifest.

use std::collections::HashSet;
use std::fmt::Display;
use std::time::Duration;

use http::HeaderName;

use super::credentials::{CredentialKind, CredentialSpec};
use super::inbound::{Inbound, Scheme};
use super::plugins::{Plugin, PluginPackage};
use super::timing::Limit;
use crate::address::{Address, Origin};
use crate::error::{Malformed, excerpt};

/// Collects every broken rule. Each method checks one kind of declaration.
#[derive(Default)]
pub(super) struct Problems(pub Vec<Malformed>);

impl Problems {
    pub fn add(&mut self, path: impl Display, problem: impl Display) {
        self.0.push(Malformed::new(path.to_string(), problem.to_string()));
    }

    fn require(&mut self, holds: bool, path: impl Display, problem: impl Display) {
        if !holds {
            self.add(path, problem);
        }
    }

    /// Checks that no name is empty or declared twice.
    pub fn names(&mut self, list: &str, names: impl Iterator<Item = impl AsRef<str>>) {
        let mut seen = HashSet::new();
        for (index, name) in names.enumerate() {
            let name = name.as_ref();
            let path = format!("{list}[{index}]");
            if name.is_empty() {
                self.add(path, "its name is empty");
            } else if !seen.insert(name.to_owned()) {
                self.add(path, format_args!("`{}` is declared twice", excerpt(name)));
            }
        }
    }

    pub fn credential(&mut self, path: &str, credential: &CredentialSpec) {
        let is_allowed = |byte: u8| byte.is_ascii_graphic() && !byte.is_ascii_uppercase();
        if !credential.name.bytes().all(is_allowed) {
            self.add(format_args!("{path}.name"), "must be ASCII lower case, without spaces");
        }
        self.names(&format!("{path}.fields"), credential.fields.iter().map(|field| &field.name));
        if credential.oauth2.is_none() && credential.kind != CredentialKind::Static {
            self.add(format_args!("{path}.oauth2"), "missing; `kind: oauth2` needs it");
        }
        if let Some(oauth2) = &credential.oauth2 {
            self.web_url(format_args!("{path}.oauth2.authorizeUrl"), &oauth2.authorize_url);
            self.web_url(format_args!("{path}.oauth2.tokenUrl"), &oauth2.token_url);
        }
    }

    fn web_url(&mut self, path: impl Display, url: &str) {
        if !matches!(url.parse(), Ok(Address { origin: Origin::Http(_) | Origin::Https(_), .. })) {
            self.add(path, "must be an `https://` or `http://` URL");
        }
    }

    pub fn limit(&mut self, path: &str, limit: &Limit) {
        match (limit.calls, limit.per) {
            (Some(_), Some(per)) => self.positive(format_args!("{path}.per"), per),
            (None, None) if limit.concurrent.is_some() => {}
            (None, None) => self.add(path, "give `calls` and `per`, or `concurrent`"),
            _ => self.add(path, "`calls` and `per` go together"),
        }
    }

    pub fn inbound(&mut self, inbound: &Inbound) {
        self.require(!inbound.provider_key.is_empty(), "inbound.providerKey", "is empty");
        if inbound.scheme == Scheme::Module {
            const UNUSED: &str =
                "leave it out: with `scheme: module`, the host verifies nothing itself";
            self.require(inbound.signature_headers.is_empty(), "inbound.signatureHeaders", UNUSED);
            self.require(inbound.intercepts.is_empty(), "inbound.intercepts", UNUSED);
        }
        for (index, header) in inbound.signature_headers.iter().enumerate() {
            self.require(
                HeaderName::try_from(header).is_ok_and(|name| name.as_str() == header),
                format_args!("inbound.signatureHeaders[{index}]"),
                format_args!("`{}` is not a header name in lower case", excerpt(header)),
            );
        }
        if let Some(id) = &inbound.delivery_id {
            self.header("inbound.deliveryId.header", &id.header);
        }
    }

    pub fn plugins(&mut self, package: &PluginPackage) {
        self.require(!package.package.is_empty(), "plugins.package", "is empty");
        self.names("plugins.plugins", package.plugins.iter().map(Plugin::camel_name));
    }

    pub fn header(&mut self, path: &str, name: &str) {
        if HeaderName::try_from(name).is_err() {
            self.add(path, format_args!("`{}` is no header name", excerpt(name)));
        }
    }

    pub fn positive(&mut self, path: impl Display, duration: Duration) {
        self.require(!duration.is_zero(), path, "must be more than zero");
    }
}
