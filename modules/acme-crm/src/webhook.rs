//! The webhooks' subscriptions, and the parsing of deliveries. The CRM pushes its own writes and
//! sends no deliveries, but anyone who knows the secret can send one.

use lf_kit::methods::{
    EnsureEventSubscription, Events, Fields, PreprocessInbound, RemoveEventSubscription,
    Subscription, WakeKeys,
};
use lf_kit::{Ctx, Error, Result};
use serde::Deserialize;
use serde_json::Value;

use crate::arrivals::arrival;
use crate::events::{created, thread_key};
use crate::records::Records;
use crate::schema::{MENTIONS, Type};

const SUBSCRIPTION: &str = "crm-sub-1";

/// A subscription's id, and the keys in the kv that hold its URL and its secret.
struct Webhook {
    id: String,
    url: String,
    secret: String,
}

impl Webhook {
    /// There is one for events, and one for each scope of the edge of mentions.
    fn of(edge: Option<&str>, scope: Option<&Value>) -> Result<Self> {
        let path = match (edge, scope.and_then(Value::as_str)) {
            (None, _) => String::new(),
            (Some(MENTIONS), None) => format!("/{MENTIONS}"),
            (Some(MENTIONS), Some(scope)) => format!("/{MENTIONS}/{scope}"),
            (Some(_), _) => {
                return Err(Error::bad_request("edge", format!("only {MENTIONS} has a webhook")));
            }
        };
        Ok(Self {
            id: format!("{SUBSCRIPTION}{path}"),
            url: format!("webhook{path}/url"),
            secret: format!("webhook{path}/secret"),
        })
    }
}

pub(crate) async fn ensure(
    _: Ctx,
    Records { store }: Records,
    p: EnsureEventSubscription,
) -> Result<Option<Subscription>> {
    let webhook = Webhook::of(p.edge.as_deref(), p.scope.as_ref())?;
    store.set(&webhook.url, p.callback_url.into()).await?;
    let fresh = hex::encode(rand::random::<[u8; 32]>());
    let Value::String(secret) = store.get_or_set(&webhook.secret, fresh.into()).await? else {
        let problem =
            format!("{} in the kv is not a string; set one, or delete it", webhook.secret);
        return Err(Error::failed(problem).retryable(false));
    };
    Ok(Some(Subscription { external_id: Some(webhook.id), secret: Some(secret), expires_at: None }))
}

/// Does nothing if the subscription has since moved to another URL.
pub(crate) async fn remove(_: Ctx, records: Records, p: RemoveEventSubscription) -> Result<()> {
    let webhook = Webhook::of(p.edge.as_deref(), p.scope.as_ref())?;
    if records.store.get(&webhook.url).await?.is_some_and(|url| url == p.callback_url) {
        records.store.delete(&webhook.secret).await?;
        records.store.delete(&webhook.url).await?;
    }
    Ok(())
}

#[derive(Deserialize)]
#[serde(expecting = "an object with `companies` or `mentions`")]
struct Delivery {
    #[serde(default)]
    companies: Vec<Fields>,
    #[serde(default)]
    mentions: Vec<Fields>,
}

impl Delivery {
    fn read(raw: Value) -> Result<Self> {
        Self::deserialize(raw).map_err(|why| Error::bad_request("raw", why))
    }
}

/// Removes the text at `key` from an item of a delivery, which leaves the record's own fields.
fn take(fields: &mut Fields, key: &str, item: &str) -> Result<String> {
    match fields.shift_remove(key) {
        Some(Value::String(text)) => Ok(text),
        _ => Err(Error::bad_request("raw", format!("expected a {item} with its `{key}`"))),
    }
}

/// Each company in a delivery is an event, and each mention is an arrival.
pub(crate) async fn read(_: Ctx, p: PreprocessInbound) -> Result<Events> {
    let (delivery, mut found) = (Delivery::read(p.raw)?, Events::default());
    for mut fields in delivery.companies {
        let id = take(&mut fields, "id", "company")?;
        found.events.push(created(Type::Company, &id, fields));
    }
    for mut fields in delivery.mentions {
        let id = take(&mut fields, "id", "mention")?;
        let company = take(&mut fields, "company", "mention")?;
        found.arrivals.push(arrival(MENTIONS, Some(company), Type::Comment, id, fields));
    }
    Ok(found)
}

pub(crate) async fn wake_keys(_: Ctx, p: WakeKeys) -> Result<Vec<String>> {
    let key = |mut fields: Fields| Ok(thread_key(&take(&mut fields, "id", "company")?));
    Delivery::read(p.raw)?.companies.into_iter().map(key).collect()
}
