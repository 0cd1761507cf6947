//! The actions of `connector.yaml`.

use lf_kit::methods::Fields;
use lf_kit::{Ctx, Error, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::arrivals::push_created;
use crate::events::{announce, new_event_key, wake_thread};
use crate::records::Records;
use crate::schema::{Id, NAME, TEXT, Type};

#[derive(Deserialize)]
pub(crate) struct GetCompany {
    id: String,
}

#[derive(Deserialize)]
pub(crate) struct CreateCompany {
    request_id: String,
    name: String,
}

#[derive(Deserialize)]
pub(crate) struct AddComment {
    company: String,
    text: String,
}

/// What the first attempt with a request id decided. Later attempts reuse it.
#[derive(Deserialize, Serialize)]
struct Request {
    number: u64,
    name: String,
    event_key: String,
    is_done: bool,
}

pub(crate) async fn get_company(_: Ctx, records: Records, p: GetCompany) -> Result<Value> {
    let (id, fields) = company(&records, &p.id).await?;
    Ok(json!({"id": id.to_string(), "name": fields.get(NAME)}))
}

/// Every step is idempotent, so a retry finishes what a killed attempt began.
pub(crate) async fn create_company(ctx: Ctx, records: Records, p: CreateCompany) -> Result<Value> {
    let key = format!("request/{}", p.request_id);
    let stored = match records.store.get(&key).await? {
        Some(stored) => stored,
        None => {
            let number = records.allocate_id(Type::Company).await?.number;
            let request =
                Request { number, name: p.name, event_key: new_event_key(), is_done: false };
            records.store.get_or_set(&key, json!(request)).await?
        }
    };
    let mut request = Request::deserialize(stored)?;
    let id = Id { kind: Type::Company, number: request.number };
    if !request.is_done {
        let fields = Fields::from_iter([(NAME.into(), request.name.clone().into())]);
        records.create_if_absent(id, &fields).await?;
        announce(&ctx, id, fields.clone(), &request.event_key).await;
        push_created(&ctx, id, None, fields).await;
        request.is_done = true;
        records.store.set(&key, json!(request)).await?;
    }
    Ok(json!({"id": id.to_string(), "name": request.name}))
}

pub(crate) async fn add_comment(ctx: Ctx, records: Records, p: AddComment) -> Result<Value> {
    let (company, _) = company(&records, &p.company).await?;
    let fields = Fields::from_iter([(TEXT.into(), p.text.into())]);
    let id = records.create(Type::Comment, &fields, Some(company)).await?;
    wake_thread(&ctx, company).await;
    announce(&ctx, id, fields.clone(), &new_event_key()).await;
    push_created(&ctx, id, Some(company), fields).await;
    Ok(json!({"id": id.to_string()}))
}

async fn company(records: &Records, id: &str) -> Result<(Id, Fields)> {
    let found = records.find(Type::Company, id).await?;
    found.ok_or_else(|| Error::new("not_found", format!("there is no company {id:?}")))
}
