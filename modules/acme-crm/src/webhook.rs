//! The webhook's subscription, and the parsing of deliveries. The CRM emits its own writes and
//! sends no deliveries, but anyone who knows the secret can send one.

use lf_kit::methods::{
    EnsureEventSubscription, Events, Fields, PreprocessInbound, RemoveEventSubscription,
    Subscription, WakeKeys,
};
use lf_kit::{Ctx, Error, Result};
use serde::Deserialize;
use serde_json::Value;

use crate::events::{created, thread_key};
use crate::records::Records;
use crate::schema::Type;

const SUBSCRIPTION: &str = "crm-sub-1";
const URL: &str = "webhook/url";
const SECRET: &str = "webhook/secret";

pub(crate) async fn ensure(
    _: Ctx,
    Records { store }: Records,
    p: EnsureEventSubscription,
) -> Result<Option<Subscription>> {
    store.set(URL, p.callback_url.into()).await?;
    let secret = store.get_or_set(SECRET, hex::encode(rand::random::<[u8; 32]>()).into()).await?;
    let Value::String(secret) = secret else {
        let problem = format!("{SECRET} in the kv is not a string; set one, or delete it");
        return Err(Error::failed(problem).retryable(false));
    };
    Ok(Some(Subscription {
        external_id: Some(SUBSCRIPTION.into()),
        secret: Some(secret),
        expires_at: None,
    }))
}

/// Does nothing if the subscription has since moved to another URL.
pub(crate) async fn remove(_: Ctx, records: Records, p: RemoveEventSubscription) -> Result<()> {
    if records.store.get(URL).await?.is_some_and(|url| url == p.callback_url) {
        records.store.delete(SECRET).await?;
        records.store.delete(URL).await?;
    }
    Ok(())
}

#[derive(Deserialize)]
#[serde(expecting = "an object with `companies`")]
struct Delivery {
    #[serde(default)]
    companies: Vec<Fields>,
}

struct Company {
    id: String,
    fields: Fields,
}

fn companies(raw: Value) -> Result<impl Iterator<Item = Company>> {
    let delivery = Delivery::deserialize(raw).map_err(|why| Error::bad_request("raw", why))?;
    let read = |mut fields: Fields| match fields.shift_remove("id") {
        Some(Value::String(id)) => Ok(Company { id, fields }),
        _ => Err(Error::bad_request("raw", "expected a company with an `id`")),
    };
    Ok(delivery.companies.into_iter().map(read).collect::<Result<Vec<_>>>()?.into_iter())
}

pub(crate) async fn events(_: Ctx, p: PreprocessInbound) -> Result<Events> {
    let event = |company: Company| created(Type::Company, &company.id, company.fields);
    Ok(Events { events: companies(p.raw)?.map(event).collect(), ..Events::default() })
}

pub(crate) async fn wake_keys(_: Ctx, p: WakeKeys) -> Result<Vec<String>> {
    Ok(companies(p.raw)?.map(|company| thread_key(&company.id)).collect())
}
