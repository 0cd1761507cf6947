//! A subscription as the vault keeps it.

use std::collections::BTreeMap;

use lf_base::json;
use lf_call::credentials::{Opened, Unreadable, Vault};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::expiry::Expiry;
use crate::listens::{Connections, Feed, Need};
use crate::queues::stored;

pub const PREFIX: &str = "subscription/";

#[derive(PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Subscription {
    pub url: String,
    /// The connection that has subscribed, and that can withdraw.
    pub using: Option<String>,
    pub events: Vec<String>,
    pub external_id: Option<String>,
    pub secret: Option<String>,
    /// What awaits needed of it, which tells other hosts that the webhook exists.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub needs: Vec<Need>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub topic: Option<Topic>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expiry: Option<Expiry>,
}

impl Subscription {
    pub fn feed(&self) -> Option<&Feed> {
        self.topic.as_ref()?.feed()
    }
}

/// What sets a webhook apart from the others of its connection.
#[derive(Clone, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Topic {
    /// Events, for one set of values of the manifest's `subscriptionScopeKeys`.
    Scope(Value),
    Feed(Feed),
}

impl Topic {
    pub fn feed(&self) -> Option<&Feed> {
        if let Self::Feed(feed) = self { Some(feed) } else { None }
    }

    /// The params with which every call about a subscription names its topic.
    pub fn params(topic: Option<&Self>) -> json::Object {
        let mut params = topic.and_then(Self::feed).map(Feed::params).unwrap_or_default();
        if let Some(Self::Scope(scope)) = topic {
            params.set("scope", json::raw(scope));
        }
        params
    }

    /// The entry of the topic's webhook, given the entry of its connection.
    pub fn entry(&self, stem: &str) -> String {
        match self {
            Self::Scope(scope) => format!("{stem}.{}", stored::name_for([scope.to_string()])),
            Self::Feed(feed) => format!("{stem}.{}", feed.digest()),
        }
    }

    /// Undoes [`entry`](Self::entry).
    pub fn stem(entry: &str) -> &str {
        let is_digest =
            |text: &str| text.len() == 32 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
        entry.rsplit_once('.').filter(|(_, end)| is_digest(end)).map_or(entry, |(stem, _)| stem)
    }
}

/// The connections that an entry may belong to. A connection's own name may end like a topic.
pub fn connections_of(entry: &str) -> Connections {
    Connections::of([entry, Topic::stem(entry)])
}

pub fn is_among(entry: &str, connections: &Connections) -> bool {
    connections.contains(Some(entry)) || connections.contains(Some(Topic::stem(entry)))
}

/// The stored subscriptions of a module that belong to these connections, by entry.
pub async fn read_all(
    vault: &Vault,
    module: &str,
    connections: &Connections,
) -> anyhow::Result<BTreeMap<String, Opened<Subscription>>> {
    let Connections::Only(names) = connections else {
        return Ok(vault.read_all(&vault_key(module, "")).await?.into_iter().collect());
    };
    let mut found = BTreeMap::new();
    for name in names {
        found.extend(vault.read(&vault_key(module, name)).await?.map(|own| (name.clone(), own)));
        let topics = vault.read_all(&vault_key(module, &format!("{name}."))).await?;
        found.extend(topics.into_iter().map(|(topic, own)| (format!("{name}.{topic}"), own)));
    }
    found.retain(|entry, _| is_among(entry, connections));
    Ok(found)
}

pub fn vault_key(module: &str, entry: &str) -> String {
    format!("{PREFIX}{module}/{entry}")
}

pub fn advice(unreadable: &Unreadable) -> String {
    unreadable.advising(match unreadable {
        Unreadable::Damaged(_) => "`lf reload` subscribes anew",
        Unreadable::Newer(..) => "reload once without the webhook's listens, which deletes it",
    })
}
