//! A connection as a whole, for those who need more of it than its credential.

use lf_protocol::CallError;

use super::record::names;
use super::{Credentials, Fields};
use crate::modules::Instance;

/// The fields of an install that mean something to `lf`, beside `outgoing_*`.
const OWN_FIELDS: [&str; 6] = [
    "base_url_override",
    "client_id",
    "client_secret",
    "oauth_authorize_url",
    "oauth_token_url",
    "webhook_secret",
];

pub struct ResolvedConnection {
    /// Its entry, unless the module has none in the files.
    pub name: Option<String>,
    /// Its own, laid over its module's install.
    pub fields: Fields,
    /// The names of its own that are no credential, no setting and nothing of `lf`'s.
    pub unclaimed: Vec<String>,
    pub has_credential: bool,
}

impl Credentials {
    /// As [`choose`](Self::choose). For a module that takes no credential, the install is a connection too.
    pub async fn standing(
        &self,
        instance: &Instance,
        using: Option<&str>,
    ) -> Result<ResolvedConnection, CallError> {
        let Instance { spec, manifest, .. } = instance;
        let has_credential = !manifest.credentials.is_empty();
        let entry = match using {
            _ if has_credential => {
                self.choose(instance, using).await.map(|it| Some((it.name, it.record)))?
            }
            Some(_) if spec.install_entry.as_deref() == using => None,
            Some(name) => Some((name.to_owned(), self.named(&spec.name, name).await?)),
            None => self.usual(instance).await?,
        };
        let install = || (spec.install_entry.clone(), spec.install.clone());
        let (name, own) = entry.map_or_else(install, |(name, record)| (Some(name), record.fields));

        let carried = manifest.credentials.iter().flat_map(names).map(|(name, _)| name);
        let claimed: Vec<_> = (carried.chain(OWN_FIELDS).chain(spec.auth_field()))
            .chain(manifest.settings.iter().map(|it| it.name.as_str()))
            .chain(spec.webhook.iter().map(|it| it.secret_field.as_str()))
            .collect();
        let is_claimed = |key: &str| {
            key.starts_with("outgoing_") || claimed.iter().any(|it| it.eq_ignore_ascii_case(key))
        };
        let unclaimed = own.keys().filter(|key| !is_claimed(key)).cloned().collect();
        let fields = spec.install.clone().into_iter().chain(own).collect();
        Ok(ResolvedConnection { name, fields, unclaimed, has_credential })
    }
}
