//! The rules that hold between a manifest's declarations.

use std::collections::HashSet;
use std::fmt::Display;
use std::time::Duration;

use http::HeaderName;

use super::{
    AuthStrategy, CredentialKind, CredentialSpec, Inbound, Limit, Manifest, Plugin, PluginPackage,
    Scheme,
};
use crate::address::{Address, Origin};
use crate::error::{Malformed, excerpt};
use crate::kind::Kind;
use crate::names::check_module_name;

pub(super) fn problems(manifest: &Manifest) -> Vec<Malformed> {
    let mut found = Problems::default();
    found.identity(manifest);
    found.pairs(manifest);
    found.names("settings", manifest.settings.iter().map(|setting| &setting.name));
    found.names("credentials", manifest.credentials.iter().map(|credential| &credential.name));
    found.names("periodic", manifest.periodic.iter().map(|task| &task.name));
    found.names("listenConfig", manifest.listen_config.iter().flatten().map(|key| &key.key));
    for (index, credential) in manifest.credentials.iter().enumerate() {
        found.credential(&format!("credentials[{index}]"), credential);
    }
    for (index, task) in manifest.periodic.iter().enumerate() {
        found.positive(format_args!("periodic[{index}].intervalSeconds"), task.interval);
    }
    for (index, limit) in manifest.limits.iter().enumerate() {
        found.limit(&format!("limits[{index}]"), limit);
    }
    if let Some(poll) = &manifest.poll {
        found.positive("poll.intervalSeconds", poll.interval);
    }
    if let Some(inbound) = &manifest.inbound {
        found.inbound(inbound);
    }
    if let Some(package) = &manifest.plugins {
        found.plugins(package);
    }
    if let Some(AuthStrategy::SharedSecret { header: Some(header) }) = &manifest.auth_strategy {
        found.header("authStrategy.header", header);
    }
    found.0
}

#[derive(Default)]
struct Problems(Vec<Malformed>);

impl Problems {
    fn add(&mut self, path: impl Display, problem: impl Display) {
        self.0.push(Malformed::new(path.to_string(), problem.to_string()));
    }

    fn require(&mut self, holds: bool, path: impl Display, problem: impl Display) {
        if !holds {
            self.add(path, problem);
        }
    }

    fn identity(&mut self, manifest: &Manifest) {
        let kind = manifest.kind();
        match kind {
            Kind::Adapter => match manifest.adapter_type.as_deref().map(check_module_name) {
                Some(Ok(())) => {}
                Some(Err(problem)) => self.add("adapterType", problem),
                None => {
                    self.add("adapterType", "missing; an adapter needs a slug, such as `acme_crm`")
                }
            },
            Kind::Plugin => self.require(
                manifest.plugins.is_some(),
                "plugins",
                "missing; `kind: plugin` needs them",
            ),
            Kind::Core => self.require(
                manifest.slot.is_some(),
                "slot",
                "missing; a core module names what it fills",
            ),
        }
        self.require(
            kind == Kind::Core || manifest.slot.is_none(),
            "slot",
            "only a module of `kind: core` fills one",
        );
    }

    /// A declaration and its method go together.
    fn pairs(&mut self, manifest: &Manifest) {
        let checks_itself =
            manifest.inbound.as_ref().is_some_and(|inbound| inbound.scheme == Scheme::Module);
        for (declaration, declared, method) in [
            ("`poll`", manifest.poll.is_some(), "poll"),
            ("`periodic`", !manifest.periodic.is_empty(), "runPeriodic"),
            ("`plugins`", manifest.plugins.is_some(), "invokePlugin"),
            ("`inbound.scheme: module`", checks_itself, "checkInbound"),
        ] {
            match (declared, manifest.lists(method)) {
                (true, false) => self
                    .add("methods", format_args!("{declaration} is declared, so list `{method}`")),
                (false, true) => self
                    .add("methods", format_args!("`{method}` is listed, so declare {declaration}")),
                _ => {}
            }
        }
        if manifest.lists("refreshCredential") && manifest.credentials.is_empty() {
            self.add("methods", "`refreshCredential` is listed, so declare `credentials`");
        }
    }

    /// No name is empty or declared twice.
    fn names(&mut self, list: &str, names: impl Iterator<Item = impl AsRef<str>>) {
        let mut seen = HashSet::new();
        for (index, name) in names.enumerate() {
            let name = name.as_ref();
            if name.is_empty() {
                self.add(format_args!("{list}[{index}]"), "its name is empty");
            } else if !seen.insert(name.to_owned()) {
                self.add(
                    format_args!("{list}[{index}]"),
                    format_args!("`{}` is declared twice", excerpt(name)),
                );
            }
        }
    }

    fn credential(&mut self, path: &str, credential: &CredentialSpec) {
        let lower_case = credential
            .name
            .bytes()
            .all(|byte| byte.is_ascii_graphic() && !byte.is_ascii_uppercase());
        self.require(
            lower_case,
            format_args!("{path}.name"),
            "must be ASCII lower case, without spaces",
        );
        self.names(&format!("{path}.fields"), credential.fields.iter().map(|field| &field.name));
        let Some(oauth2) = &credential.oauth2 else {
            let is_static = credential.kind == CredentialKind::Static;
            return self.require(
                is_static,
                format_args!("{path}.oauth2"),
                "missing; `kind: oauth2` needs it",
            );
        };
        for (key, url) in [("authorizeUrl", &oauth2.authorize_url), ("tokenUrl", &oauth2.token_url)]
        {
            let is_web = matches!(
                url.parse(),
                Ok(Address { origin: Origin::Http(_) | Origin::Https(_), .. })
            );
            self.require(
                is_web,
                format_args!("{path}.oauth2.{key}"),
                "must be an `https://` or `http://` URL",
            );
        }
    }

    fn limit(&mut self, path: &str, limit: &Limit) {
        match (limit.calls, limit.per) {
            (Some(_), Some(per)) => self.positive(format_args!("{path}.per"), per),
            (None, None) => self.require(
                limit.concurrent.is_some(),
                path,
                "give `calls` and `per`, or `concurrent`",
            ),
            _ => self.add(path, "`calls` and `per` go together"),
        }
    }

    fn inbound(&mut self, inbound: &Inbound) {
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

    fn plugins(&mut self, package: &PluginPackage) {
        self.require(!package.package.is_empty(), "plugins.package", "is empty");
        self.names("plugins.plugins", package.plugins.iter().map(Plugin::camel_name));
    }

    fn header(&mut self, path: &str, name: &str) {
        self.require(
            HeaderName::try_from(name).is_ok(),
            path,
            format_args!("`{}` is no header name", excerpt(name)),
        );
    }

    fn positive(&mut self, path: impl Display, duration: Duration) {
        self.require(!duration.is_zero(), path, "must be more than zero");
    }
}
