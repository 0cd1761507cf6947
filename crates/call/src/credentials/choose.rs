//! Decides which connection a call acts as.

use std::sync::Arc;

use lf_base::suggest::hint;
use lf_protocol::{CallError, CredentialSpec, Manifest, code};

use super::call_credential::CallCredential;
use super::fields::{self, Fields};
use super::record::Record;
use super::stored::{Credentials, MAX_NAME_LEN, is_default};
use super::vault::unavailable;
use crate::dispatch::{self, refusal};
use crate::modules::Instance;

/// The fields of an install that mean something to `lf`, beside `outgoing_*`.
const HOST_FIELDS: [&str; 6] = [
    "base_url_override",
    "client_id",
    "client_secret",
    "oauth_authorize_url",
    "oauth_token_url",
    "webhook_secret",
];

/// All of a connection, for a caller that needs more than its credential.
pub struct ResolvedConnection {
    /// The entry's name, unless the module has no entry in the files.
    pub name: Option<String>,
    /// The connection's fields, laid over those of its module's install.
    pub fields: Fields,
    /// The names of the connection's fields that no credential, no setting and `lf` itself use.
    pub unclaimed: Vec<String>,
    pub has_credential: bool,
    /// As in [`ConnectionId`]. An install has none.
    pub fingerprint: Option<String>,
}

/// Tells the account behind a connection from any other, including one that had the same name.
#[derive(Clone, Debug, PartialEq)]
pub struct ConnectionId {
    pub name: String,
    fingerprint: String,
}

/// The connection that [`choose`] would pick now for a module that declares these credentials.
pub(crate) async fn identify(
    credentials: &Credentials,
    module: &str,
    declared: &[CredentialSpec],
    using: Option<&str>,
) -> Result<Option<ConnectionId>, CallError> {
    if declared.is_empty() {
        // A call that names a connection all the same is refused by `choose`.
        return Ok(using.map(|name| ConnectionId { name: name.into(), fingerprint: String::new() }));
    }
    let found = find(credentials, module, declared, using).await?;
    Ok(found.map(|(name, record)| ConnectionId { name, fingerprint: record.fingerprint() }))
}

/// The name of the connection that a call without `using` would act as now.
pub(crate) async fn default_name(
    credentials: &Credentials,
    module: &str,
    manifest: &Manifest,
) -> Result<Option<String>, CallError> {
    Ok(find(credentials, module, &manifest.credentials, None).await?.map(|(name, _)| name))
}

pub(crate) async fn exists(
    credentials: &Credentials,
    module: &str,
    name: &str,
) -> Result<bool, CallError> {
    Ok(name.len() <= MAX_NAME_LEN && credentials.load(module, name).await?.is_some())
}

/// The credential of the connection that `using` names, or else of the module's only or default
/// connection. Its token may have expired.
pub async fn choose(
    credentials: &Credentials,
    instance: &Instance,
    using: Option<&str>,
) -> Result<CallCredential, CallError> {
    let (module, declared) = (&instance.spec.name, &instance.manifest.credentials);
    if declared.is_empty() {
        return missing(format!("module `{module}` declares no credentials; leave out `using`"));
    }
    if !instance.endpoint.address().is_confidential() {
        return missing(format!(
            "a credential cannot go to module `{module}` in plain HTTP; give it an https:// `url`"
        ));
    }
    let Some((name, record)) = find(credentials, module, declared, using).await? else {
        let advice = format!("run `lf credential add {module}`");
        return missing(format!("module `{module}` needs a credential; {advice}"));
    };
    if !credentials.is_meant_for(&name, &instance.spec) {
        return Err(dispatch::unavailable(format_args!(
            "`{name}` was written for a new address of module `{module}`, which is not in service; \
             see `lf status`"
        )));
    }
    let Some(spec) = record.matching_spec(declared) else {
        let names: Vec<_> = declared.iter().map(|spec| spec.name.as_str()).collect();
        let names = names.join(", ");
        let bound = record.credential.map(|name| format!("the credential `{name}`"));
        let bound = bound.as_deref().unwrap_or("no credential");
        return missing(format!(
            "`{name}` is bound to {bound}, and module `{module}` declares {names}"
        ));
    };
    if let Some(field) = record.missing_field(spec) {
        return missing(format!(
            "`{name}` has no `{field}`; add it with `lf credential update {name}`"
        ));
    }
    if spec.oauth2.is_some() {
        // The module may rotate its tokens, which could not be saved without the key.
        credentials.vault().check_key().await.map_err(unavailable)?;
    }
    let (module, recipient) = (module.clone(), Arc::clone(&instance.spec));
    let (spec, manifest) = (spec.clone(), Arc::clone(&instance.manifest));
    Ok(CallCredential { module, recipient, connection: name, spec, manifest, record })
}

/// Picks a connection as [`choose`] does. For a module that takes no credential, the install counts
/// as a connection too.
pub async fn resolve(
    credentials: &Credentials,
    instance: &Instance,
    using: Option<&str>,
) -> Result<ResolvedConnection, CallError> {
    let Instance { spec, manifest, .. } = instance;
    let has_credential = !manifest.credentials.is_empty();
    let entry = if has_credential {
        let chosen = choose(credentials, instance, using).await?;
        Some((chosen.connection, chosen.record))
    } else if using.is_some() && spec.install_entry.as_deref() == using {
        None
    } else {
        find(credentials, &spec.name, &manifest.credentials, using).await?
    };
    let fingerprint = entry.as_ref().map(|(_, record)| record.fingerprint());
    let (name, own) = match entry {
        Some((name, record)) => (Some(name), record.fields),
        None => (spec.install_entry.clone(), spec.install.clone()),
    };

    let declared = manifest.credentials.iter().flat_map(fields::allowed_by).map(|(name, _)| name);
    let claimed: Vec<_> = (declared.chain(HOST_FIELDS).chain(spec.auth_field()))
        .chain(manifest.settings.iter().map(|setting| setting.name.as_str()))
        .chain(manifest.position_args.iter().map(|arg| arg.name.as_str()))
        .chain(spec.webhook.iter().map(|webhook| webhook.secret_field.as_str()))
        .collect();
    let is_claimed = |key: &str| {
        key.starts_with("outgoing_") || claimed.iter().any(|name| name.eq_ignore_ascii_case(key))
    };
    let unclaimed = own.keys().filter(|key| !is_claimed(key)).cloned().collect();
    let fields = spec.install.clone().into_iter().chain(own).collect();
    Ok(ResolvedConnection { name, fields, unclaimed, has_credential, fingerprint })
}

/// The connection that `using` names, or else the module's only or default one, if it has any.
async fn find(
    credentials: &Credentials,
    module: &str,
    declared: &[CredentialSpec],
    using: Option<&str>,
) -> Result<Option<(String, Record)>, CallError> {
    if let Some(name) = using {
        return Ok(Some((name.to_owned(), find_named(credentials, module, name).await?)));
    }
    let all = credentials.load_for_default(module).await.map_err(unavailable)?;
    let mut all: Vec<_> = all.into_iter().map(|((_, name), record)| (name, record)).collect();
    // An install is a candidate only if it holds a credential too.
    let is_candidate =
        |record: &Record| record.credential.is_some() || record.matching_spec(declared).is_some();
    all.retain(|(_, record)| record.as_ref().map_or(true, is_candidate));
    if all.iter().any(|(_, record)| is_default(record)) {
        all.retain(|(_, record)| is_default(record));
    }
    // A damaged connection that is left may have been the default, so no other takes its place.
    let all = all.into_iter().map(|(name, record)| record.map(|record| (name, record)));
    let mut all = all.collect::<Result<Vec<_>, _>>()?;
    if all.len() < 2 {
        return Ok(all.pop());
    }
    let names: Vec<_> = all.iter().map(|(name, _)| name.as_str()).take(40).collect();
    missing(format!(
        "module `{module}` has several connections ({}); name one with `using`, or mark just one \
         `default: true`",
        names.join(", ")
    ))
}

async fn find_named(stored: &Credentials, module: &str, name: &str) -> Result<Record, CallError> {
    let name = &name[..name.floor_char_boundary(MAX_NAME_LEN + 1)];
    if let Some(record) = stored.load(module, name).await? {
        return Ok(record);
    }
    let all = stored.load_all(None).await.map_err(unavailable)?;
    if let Some((owner, _)) = all.keys().find(|(_, other)| other == name) {
        return missing(format!("`{name}` is bound to module `{owner}`, not `{module}`"));
    }
    let own = all.keys().filter(|(owner, _)| owner == module);
    let own: Vec<_> = own.map(|(_, name)| name.as_str()).collect();
    missing(format!("module `{module}` has no connection `{name}`; {}", hint(name, &own)))
}

fn missing<T>(message: String) -> Result<T, CallError> {
    Err(refusal(code::CREDENTIAL_MISSING, message))
}
