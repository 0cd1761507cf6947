//! Whether a connection is fit for a connector: its fields, hosts, scopes and overlay.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use lf_base::json::Object;
use lf_base::{Secret, json};
use lf_call::credentials::{self, Fields, ResolvedConnection};
use lf_call::dispatch::{refusal, unavailable};
use lf_call::modules::{Instance, Module};
use lf_config::schema::Issue;
use lf_config::{AddressPart, AllowHosts, AuthScheme, ConnectionField, Connector, Overlay, field};
use lf_protocol::{CallError, code};
use serde_json::value::RawValue;

use super::Connectors;

/// The reserved code of a connection that is incomplete, or that `lf` cannot support.
pub const UNFIT: &str = "deployment.connection";
/// The fields of an entry that are for `lf` itself.
pub const SCOPES: &str = "scopes";
pub const OVERLAY: &str = "overlay";

/// A connection that has passed every check.
#[derive(Default)]
pub struct Connected {
    /// What its calls give as `using`: nothing, unless a credential rides with them.
    pub using: Option<String>,
    /// Its connection fields, typed, with their defaults.
    pub values: Object,
    /// Those of them that are sensitive.
    pub secrets: Vec<Secret>,
    pub overlay: Option<Arc<Overlay>>,
}

impl Connectors {
    /// The connection that `using` names, or the module's usual one, for work that needs `scopes`
    /// beside the connector's own. What is wrong with the connection itself is not retryable.
    pub async fn connect(
        &self,
        module: &Module,
        connector: &Connector,
        using: Option<&str>,
        scopes: &BTreeSet<String>,
    ) -> Result<Connected, CallError> {
        if module.spec().is_replay() {
            return Ok(Connected::default());
        }
        let serving = module.view().serving.first().cloned();
        let instance = match serving {
            Some(instance) => instance,
            None => module.ready().await.map_err(unavailable)?,
        };
        check_scheme(connector, &instance).map_err(|why| refusal(UNFIT, why))?;
        let standing = credentials::resolve(&self.credentials, &instance, using).await;
        let standing = standing.map_err(|error| match &*error.code {
            code::CREDENTIAL_MISSING => refusal(UNFIT, error.message),
            _ => error,
        })?;
        self.examine(module.name(), connector, &standing, scopes).map_err(|why| {
            let (module, entry) = (module.name(), &standing.name);
            let whose = entry.as_ref().map_or(format!("module `{module}`"), |it| format!("`{it}`"));
            refusal(UNFIT, format_args!("the connection of {whose}: {why}"))
        })
    }

    /// Refuses an entry that is about to be stored, if [`check_entry`] has anything against it.
    pub fn vet(&self, connector: &Connector, name: &str, fields: &Fields) -> Result<(), String> {
        let flaws = check_entry(connector, name, fields, &self.allow_hosts.read(), &self.root);
        if flaws.is_empty() { Ok(()) } else { Err(flaws.join("; also ")) }
    }

    fn examine(
        &self,
        module: &str,
        connector: &Connector,
        standing: &ResolvedConnection,
        scopes: &BTreeSet<String>,
    ) -> Result<Connected, String> {
        let ResolvedConnection { name, fields, unclaimed, has_credential } = standing;
        let declared = Vec::from_iter(connector.connection.keys().map(String::as_str));
        let is_known = |key: &str| {
            declared.iter().chain(&[SCOPES, OVERLAY]).any(|it| it.eq_ignore_ascii_case(key))
        };
        if let Some(key) = unclaimed.iter().find(|key| !is_known(key)) {
            return Err(format!(
                "`{key}` is not declared; {}",
                lf_base::suggest::hint(key, &declared)
            ));
        }
        let values = complete(connector, fields, &self.allow_hosts.read())?;
        if let Some(granted) = fields.get(SCOPES) {
            let is_granted =
                |scope: &&String| granted.expose().split_whitespace().any(|it| it == *scope);
            if let Some(scope) = connector.scopes.union(scopes).find(|it| !is_granted(it)) {
                return Err(format!(
                    "its `{SCOPES}` lack `{scope}`; sign in again, and grant that"
                ));
            }
        }
        let entry = name.as_deref().unwrap_or(module);
        let overlay =
            fields.get(OVERLAY).map(|it| self.overlay(module, connector, entry, it.expose()));
        let sensitive = connector.connection.iter().filter(|(_, it)| it.field.sensitive);
        Ok(Connected {
            using: name.clone().filter(|_| *has_credential),
            values,
            secrets: sensitive.filter_map(|(name, _)| field(fields, name).cloned()).collect(),
            overlay: overlay.transpose()?,
        })
    }

    fn overlay(
        &self,
        module: &str,
        connector: &Connector,
        entry: &str,
        path: &str,
    ) -> Result<Arc<Overlay>, String> {
        let key = [module, entry, path].map(str::to_owned);
        if let Some(overlay) = self.overlays.lock().get(&key) {
            return Ok(Arc::clone(overlay));
        }
        let overlay = connector.load_overlay(&self.root.join(path), Some(entry));
        let overlay = Arc::new(overlay.map_err(|problems| problems.to_string())?);
        self.overlays.lock().insert(key, Arc::clone(&overlay));
        Ok(overlay)
    }
}

/// What is wrong with the connection fields that an entry has, and with its overlay, whose path
/// starts at `root`. What it lacks may yet come from elsewhere.
pub fn check_entry(
    connector: &Connector,
    name: &str,
    fields: &Fields,
    allow_hosts: &AllowHosts,
    root: &Path,
) -> Vec<String> {
    let mut given = connector.clone();
    given.connection.retain(|name, _| field(fields, name).is_some());
    let overlay = fields.get(OVERLAY).map(|it| root.join(it.expose()));
    let problems = overlay.and_then(|file| connector.load_overlay(&file, Some(name)).err());
    let problems = problems.iter().flat_map(|it| it.iter()).map(ToString::to_string);
    complete(&given, fields, allow_hosts).err().into_iter().chain(problems).collect()
}

/// The connection fields in an entry, typed and with their defaults, if all are there and valid.
fn complete(
    connector: &Connector,
    fields: &Fields,
    allow_hosts: &AllowHosts,
) -> Result<Object, String> {
    let (mut values, mut flaws) = (Object::default(), Vec::new());
    for (name, declared) in &connector.connection {
        // An entry holds only text, which is JSON where the type is no string.
        let typed = |text: &str| match declared.field.of.is_text() {
            true => json::raw(text),
            false => serde_json::from_str(text).unwrap_or_else(|_| json::raw(text)),
        };
        let given = field(fields, name).map(|it| typed(it.expose()));
        match given.or_else(|| declared.field.default.as_ref().map(json::raw)) {
            Some(value) => {
                let checked = connector.scope(None).value(name, &declared.field, &value);
                let checked = checked.map_err(|issues| Issue::list(&issues));
                flaws.extend(
                    checked.and_then(|()| check_host(name, declared, &value, allow_hosts)).err(),
                );
                values.set(name, value);
            }
            None if declared.field.required => flaws.push(format!("`{name}` is missing; add it")),
            None => {}
        }
    }
    if flaws.is_empty() { Ok(values) } else { Err(flaws.join("; also ")) }
}

/// A host must match its pattern from end to end, or any name could be put around a good one.
fn check_host(
    name: &str,
    declared: &ConnectionField,
    value: &RawValue,
    allow_hosts: &AllowHosts,
) -> Result<(), String> {
    let host = serde_json::from_str(value.get()).unwrap_or_else(|_| value.get().to_owned());
    match (declared.part, &declared.field.pattern) {
        (Some(AddressPart::Host), Some(pattern)) if !pattern.matches_all_of(&host) => {
            Err(format!("{name}: does not match `{}` as a whole", pattern.source()))
        }
        (Some(AddressPart::Host), None) if !allow_hosts.allows(&host) => {
            Err(format!("{name}: is not a host that `allowHosts` in lf.yaml names"))
        }
        _ => Ok(()),
    }
}

fn check_scheme(connector: &Connector, instance: &Instance) -> Result<(), String> {
    let (name, manifest) = (&connector.name, &instance.manifest);
    let takes_secrets =
        !manifest.credentials.is_empty() || manifest.settings.iter().any(|it| it.secret);
    match &connector.auth {
        AuthScheme::Vendor(scheme) => Err(format!(
            "connector `{name}` authenticates by `{scheme}`, which lf does not support"
        )),
        AuthScheme::None => Ok(()),
        _ if takes_secrets => Ok(()),
        _ => Err(format!(
            "connector `{name}` authenticates, but module `{}` declares no `credentials` to do it with",
            instance.spec.name
        )),
    }
}
