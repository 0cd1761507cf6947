//! Checks that create, update and delete three records of the `--scratch-type`.

use std::cell::RefCell;

use lf_base::json::raw;
use lf_protocol::Request;
use lf_protocol::methods::{
    CreateRecord, DeleteRecord, Fields, Method, Position, ReadRecord, Record, TypeDescriptor,
    UpdateRecord, Updated,
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::context::Adapter;
use crate::client::{check_result, read, refused};
use crate::plan::ScratchType;
use crate::report::{CheckError, CheckResult, ensure, fail, skip};

const RECORDS: usize = 3;

pub struct Scratch<'a> {
    adapter: &'a Adapter<'a>,
    scratch_type: Option<&'a ScratchType>,
    created: RefCell<Vec<Record>>,
    /// Every id that a write has returned, even in an answer that was otherwise wrong.
    to_remove: RefCell<Vec<String>>,
    removed: RefCell<Option<String>>,
}

/// The scratch records, once all have been created.
pub struct ScratchRecords<'a> {
    pub descriptor: &'a TypeDescriptor,
    pub records: [Record; RECORDS],
    /// The fields that the first record was written with.
    pub fields: Fields,
}

impl ScratchRecords<'_> {
    pub fn position(&self) -> Position {
        let Record { adapter_type, external_id, data, .. } = &self.records[0];
        Position::stable(adapter_type, &self.descriptor.display_name, external_id, data.clone())
    }
}

/// The first field that holds a string, which tells the records apart.
pub fn first_text_field(fields: &Fields) -> Option<(&String, &Value)> {
    fields.iter().find(|(_, value)| value.is_string())
}

fn fields_with(scratch_type: &ScratchType, mark: &str) -> Fields {
    let mut fields = scratch_type.fields.clone();
    if let Some(Value::String(text)) = fields.values_mut().find(|value| value.is_string()) {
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
    pub fn new(adapter: &'a Adapter<'a>, scratch_type: Option<&'a ScratchType>) -> Self {
        Self {
            adapter,
            scratch_type,
            created: RefCell::default(),
            to_remove: RefCell::default(),
            removed: RefCell::default(),
        }
    }

    fn scratch_type(&self) -> CheckResult<(&'a ScratchType, &'a TypeDescriptor)> {
        let Some(given) = self.scratch_type else {
            return skip("needs --scratch-type and --scratch-fields");
        };
        match self.adapter.catalog.described(&given.name) {
            Some(descriptor) => Ok((given, descriptor)),
            None => skip("the scratch type was not described"),
        }
    }

    pub fn created(&self) -> CheckResult<ScratchRecords<'a>> {
        let (scratch_type, descriptor) = self.scratch_type()?;
        let records = self.created.borrow().clone().try_into();
        let records =
            records.map_err(|_| CheckError::skip("the scratch records were not created"))?;
        Ok(ScratchRecords { descriptor, records, fields: fields_with(scratch_type, "#1") })
    }

    pub async fn create(&self) -> CheckResult {
        let catalog = &self.adapter.catalog;
        if let Some(ScratchType { name, .. }) = self.scratch_type {
            catalog.listed()?;
            let expected = format_args!("`{name}` (--scratch-type) among the entry points");
            ensure(catalog.entry(name).is_some(), expected, catalog.type_ids())?;
        }
        let (scratch_type, TypeDescriptor { display_name: name, .. }) = self.scratch_type()?;
        for number in 1..=RECORDS {
            let record = self.write(CreateRecord {
                record_type: name.clone(),
                fields: fields_with(scratch_type, &format!("#{number}")),
                mutation_context: context(),
                ..Default::default()
            });
            let record = record.await?;
            let id = &record.external_id;
            let is_new = !id.is_empty()
                && self.created.borrow().iter().all(|other| other.external_id != *id);
            ensure(is_new, "a new externalId for each record", raw(&record))?;
            let is_named = record.record_type.is_empty() || record.record_type == *name;
            ensure(is_named, format_args!("the recordType `{name}`"), raw(&record))?;
            self.adapter.seen.borrow_mut().push((name.clone(), record.data.clone()));
            self.created.borrow_mut().push(record);
        }
        Ok(self.to_remove.borrow().join(", "))
    }

    pub async fn update(&self) -> CheckResult {
        let ((scratch_type, descriptor), created) = (self.scratch_type()?, self.created()?);
        let (id, fields) =
            (&created.records[1].external_id, fields_with(scratch_type, "#2 updated"));
        let record = match self.write(change(descriptor, id, fields.clone())).await? {
            Updated::Record(record) if record.external_id == *id => record,
            other => return fail(format_args!("the record `{id}`"), raw(&other)),
        };
        let stored = self.read(descriptor, id).await?;
        for data in stored.iter().chain([&record.data]) {
            if let Some((name, written)) = first_text_field(&fields)
                && let Some(value) = data.get(name)
            {
                ensure(value == written, format_args!("`{name}` to be {written}"), value)?;
            }
        }
        self.adapter.seen.borrow_mut().push((descriptor.display_name.clone(), record.data));
        Ok(id.clone())
    }

    /// Tries to delete every record, even after a failure.
    pub async fn delete(&self) -> CheckResult {
        let ((_, descriptor), ids) = (self.scratch_type()?, self.to_remove.take());
        if ids.is_empty() {
            return skip("no scratch record was created");
        }
        let (mut left, mut first_error) = (Vec::new(), Ok(()));
        for id in &ids {
            match self.delete_one(descriptor, id).await {
                Ok(()) => drop(self.removed.replace(Some(id.clone()))),
                Err(error) => {
                    left.push(id.as_str());
                    first_error = first_error.and(Err(error));
                }
            }
        }
        let advice = format!("so remove {} by hand", left.join(", "));
        first_error.map(|()| ids.join(", ")).map_err(|error| error.with_clause(&advice))
    }

    async fn delete_one(&self, descriptor: &TypeDescriptor, id: &str) -> CheckResult<()> {
        let (record_type, external_id) = (descriptor.display_name.clone(), id.to_owned());
        let params = DeleteRecord { record_type, external_id, mutation_context: context() };
        self.adapter.client.call(params).await?;
        // A failed read is for `update-record` to report.
        let left = self.read(descriptor, id).await.ok().flatten();
        ensure(left.is_none(), format_args!("`readRecord` to find no `{id}`"), raw(&left))
    }

    pub async fn update_missing(&self) -> CheckResult {
        let (scratch_type, descriptor) = self.scratch_type()?;
        let id =
            self.removed.take().ok_or_else(|| CheckError::skip("no scratch record was deleted"))?;
        let updated = self.write(change(descriptor, &id, fields_with(scratch_type, "#4"))).await;
        // A module may have created the record again, and must not be left with it.
        if let Err(error @ CheckError::Fail { .. }) = self.delete().await {
            return Err(error.with_clause("after the update of a deleted record wrote one"));
        }
        let updated = updated?;
        let expected = format_args!("`{{\"notFound\": true}}` for the deleted `{id}`");
        ensure(matches!(updated, Updated::NotFound), expected, raw(&updated))?;
        Ok("notFound".into())
    }

    /// Records the returned id before checking the answer, so that the record is always deleted.
    async fn write<M: Method>(&self, params: M) -> CheckResult<M::Output> {
        let outcome = self.adapter.client.send(Request::new(M::NAME, &raw(&params))).await;
        let outcome =
            outcome.map_err(|error| error.with_clause("so a scratch record may be left"))?;
        let result = outcome.map_err(|error| refused(M::NAME, &error))?;
        let answer = Value::deserialize(&*result).unwrap_or_default();
        let id = match &answer["externalId"] {
            Value::String(id) => Some(id.clone()),
            id => id.is_number().then(|| id.to_string()),
        };
        let id =
            id.filter(|id| answer["notFound"] != true && !self.to_remove.borrow().contains(id));
        // If an update returns the id of another record, that record must not be deleted.
        let is_ours =
            |id: &String| M::NAME == CreateRecord::NAME || json!(params)["externalId"] == **id;
        self.to_remove.borrow_mut().extend(id.filter(is_ours));
        check_result(M::NAME, &result)?;
        read::<M>(&result)
    }

    /// `None` if the record is not found, or the adapter has no `readRecord`.
    async fn read(&self, descriptor: &TypeDescriptor, id: &str) -> CheckResult<Option<Fields>> {
        if !self.adapter.manifest.offers(ReadRecord::NAME) {
            return Ok(None);
        }
        let (record_type, external_id) = (descriptor.display_name.clone(), id.to_owned());
        self.adapter.client.call(ReadRecord { record_type, external_id, field_ids: None }).await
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
