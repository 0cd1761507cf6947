//! Three records of the type that the user lends: written, changed and removed.

use std::cell::RefCell;

use lf_protocol::Request;
use lf_protocol::methods::{
    CreateRecord, DeleteRecord, Fields, Method, Position, ReadRecord, Record, TypeDescriptor,
    UpdateRecord, Updated,
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::Adapter;
use crate::ScratchType;
use crate::report::{Checked, Miss, ensure};
use crate::wire::{check_result, raw, read, refused};

const RECORDS: usize = 3;

pub struct Scratch<'a> {
    adapter: &'a Adapter<'a>,
    lent: Option<&'a ScratchType>,
    made: RefCell<Vec<Record>>,
    /// Every id that a write has answered, however wrong the rest of the answer.
    to_remove: RefCell<Vec<String>>,
    removed: RefCell<Option<String>>,
}

/// The scratch records, once all are there.
pub struct Made<'a> {
    pub descriptor: &'a TypeDescriptor,
    pub records: [Record; RECORDS],
    /// What the first was written with.
    pub fields: Fields,
}

impl Made<'_> {
    pub fn position(&self) -> Position {
        let Record { adapter_type, external_id, data, .. } = &self.records[0];
        Position::stable(adapter_type, &self.descriptor.display_name, external_id, data.clone())
    }
}

/// The first field that holds a string, which tells the records apart.
pub fn marked(fields: &Fields) -> Option<(&String, &Value)> {
    fields.iter().find(|(_, value)| value.is_string())
}

fn fields_with(lent: &ScratchType, mark: &str) -> Fields {
    let mut fields = lent.fields.clone();
    if let Some(Value::String(text)) = fields.values_mut().find(|it| it.is_string()) {
        text.extend([" ", mark]);
    }
    fields
}

fn context() -> Fields {
    let now = jiff::Timestamp::now().strftime("%Y-%m-%dT%H:%M:%S%.3fZ").to_string();
    let source = json!({ "type": "structured_input" });
    Fields::from_iter([("source".into(), source), ("occurredAt".into(), now.into())])
}

impl<'a> Scratch<'a> {
    pub fn new(adapter: &'a Adapter<'a>, lent: Option<&'a ScratchType>) -> Self {
        let (made, to_remove, removed) = Default::default();
        Self { adapter, lent, made, to_remove, removed }
    }

    fn lent(&self) -> Checked<(&'a ScratchType, &'a TypeDescriptor)> {
        let lent =
            self.lent.ok_or_else(|| Miss::skip("needs --scratch-type and --scratch-fields"))?;
        let descriptor = self.adapter.catalog.described(&lent.name);
        Ok((lent, descriptor.ok_or_else(|| Miss::skip("the scratch type was not described"))?))
    }

    pub fn made(&self) -> Checked<Made<'a>> {
        let (lent, descriptor) = self.lent()?;
        let records = self.made.borrow().clone().try_into();
        let records = records.map_err(|_| Miss::skip("the scratch records were not created"))?;
        Ok(Made { descriptor, records, fields: fields_with(lent, "#1") })
    }

    pub async fn create(&self) -> Checked {
        let catalog = &self.adapter.catalog;
        if let Some(ScratchType { name, .. }) = self.lent {
            catalog.listed()?;
            let expected = format_args!("`{name}` (--scratch-type) among the entry points");
            ensure(catalog.entry(name).is_some(), expected, catalog.type_ids())?;
        }
        let (lent, TypeDescriptor { display_name: name, .. }) = self.lent()?;
        for number in 1..=RECORDS {
            let record = self.write(CreateRecord {
                record_type: name.clone(),
                fields: fields_with(lent, &format!("#{number}")),
                mutation_context: context(),
                ..Default::default()
            });
            let record = record.await?;
            let id = &record.external_id;
            let is_new =
                !id.is_empty() && self.made.borrow().iter().all(|it| it.external_id != *id);
            ensure(is_new, "a new externalId for each record", raw(&record))?;
            let is_named = record.record_type.is_empty() || record.record_type == *name;
            ensure(is_named, format_args!("the recordType `{name}`"), raw(&record))?;
            self.adapter.seen.borrow_mut().push((name.clone(), record.data.clone()));
            self.made.borrow_mut().push(record);
        }
        Ok(self.to_remove.borrow().join(", "))
    }

    pub async fn update(&self) -> Checked {
        let ((lent, descriptor), made) = (self.lent()?, self.made()?);
        let (id, fields) = (&made.records[1].external_id, fields_with(lent, "#2 updated"));
        let record = match self.write(change(descriptor, id, fields.clone())).await? {
            Updated::Record(record) if record.external_id == *id => record,
            other => return Err(Miss::fail(format_args!("the record `{id}`"), raw(&other))),
        };
        let stored = self.read(descriptor, id).await?.flatten();
        for data in stored.iter().chain([&record.data]) {
            if let Some((name, written)) = marked(&fields)
                && let Some(value) = data.get(name)
            {
                ensure(value == written, format_args!("`{name}` to be {written}"), value)?;
            }
        }
        self.adapter.seen.borrow_mut().push((descriptor.display_name.clone(), record.data));
        Ok(id.clone())
    }

    /// Tries every record, whatever becomes of the others.
    pub async fn delete(&self) -> Checked {
        let ((_, descriptor), ids) = (self.lent()?, self.to_remove.take());
        if ids.is_empty() {
            return Err(Miss::skip("no scratch record was created"));
        }
        let (mut left, mut first_miss) = (Vec::new(), Ok(()));
        for id in &ids {
            match self.delete_one(descriptor, id).await {
                Ok(()) => drop(self.removed.replace(Some(id.clone()))),
                Err(miss) => {
                    left.push(id.as_str());
                    first_miss = first_miss.and(Err(miss));
                }
            }
        }
        let advice = format!("so remove {} by hand", left.join(", "));
        first_miss.map(|()| ids.join(", ")).map_err(|miss| miss.about(&advice))
    }

    async fn delete_one(&self, descriptor: &TypeDescriptor, id: &str) -> Checked<()> {
        let (record_type, external_id) = (descriptor.display_name.clone(), id.to_owned());
        let params = DeleteRecord { record_type, external_id, mutation_context: context() };
        self.adapter.wire.ask(params).await?;
        // Whether it can be read at all is for `update-record` to say.
        let left = self.read(descriptor, id).await.ok().flatten().flatten();
        ensure(left.is_none(), format_args!("`readRecord` to find no `{id}`"), raw(&left))
    }

    pub async fn update_missing(&self) -> Checked {
        let (lent, descriptor) = self.lent()?;
        let id = self.removed.take().ok_or_else(|| Miss::skip("no scratch record was deleted"))?;
        let updated = self.write(change(descriptor, &id, fields_with(lent, "#4"))).await;
        // A module that wrote it anew must not be left with it.
        if let Err(miss @ Miss::Fail { .. }) = self.delete().await {
            return Err(miss.about("after the update of a deleted record wrote one"));
        }
        let updated = updated?;
        let expected = format_args!("`{{\"notFound\": true}}` for the deleted `{id}`");
        ensure(matches!(updated, Updated::NotFound), expected, raw(&updated))?;
        Ok("notFound".into())
    }

    /// Notes the id that comes back before anything is made of the answer.
    async fn write<M: Method>(&self, params: M) -> Checked<M::Output> {
        let outcome = self.adapter.wire.send(Request::new(M::NAME, &raw(&params))).await;
        let outcome = outcome.map_err(|miss| miss.about("so a scratch record may be left"))?;
        let result = outcome.map_err(|error| refused(M::NAME, &error))?;
        let answer = Value::deserialize(&*result).unwrap_or_default();
        let id = match &answer["externalId"] {
            Value::String(id) => Some(id.clone()),
            id => id.is_number().then(|| id.to_string()),
        };
        let id =
            id.filter(|id| answer["notFound"] != true && !self.to_remove.borrow().contains(id));
        // An update that names some other record does not make that one ours to delete.
        let is_ours =
            |id: &String| M::NAME == CreateRecord::NAME || json!(params)["externalId"] == **id;
        self.to_remove.borrow_mut().extend(id.filter(is_ours));
        check_result(M::NAME, &result)?;
        read::<M>(&result)
    }

    /// `None` if the adapter has no `readRecord`.
    async fn read(&self, descriptor: &TypeDescriptor, id: &str) -> Checked<Option<Option<Fields>>> {
        if !self.adapter.manifest.offers(ReadRecord::NAME) {
            return Ok(None);
        }
        let (record_type, external_id) = (descriptor.display_name.clone(), id.to_owned());
        self.adapter
            .wire
            .ask(ReadRecord { record_type, external_id, field_ids: None })
            .await
            .map(Some)
    }
}

fn change(descriptor: &TypeDescriptor, id: &str, fields: Fields) -> UpdateRecord {
    UpdateRecord {
        record_type: descriptor.display_name.clone(),
        external_id: id.into(),
        fields,
        mutation_context: context(),
        ..Default::default()
    }
}
