//! Checks that create, update and delete three records of the `--scratch-type`.

use lf_base::json::raw;
use lf_call::path::mutation_context;
use lf_protocol::methods::{
    CreateRecord, DeleteRecord, Fields, Method, Position, ReadRecord, Record, TypeDescriptor,
    UpdateRecord, Updated,
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::catalog::Adapter;
use crate::client::{read, refused};
use crate::report::{CheckError, CheckResult, ensure, fail, skip, skip_if};
use crate::run::ScratchType;

const RECORDS: usize = 3;

pub struct Scratch<'a> {
    adapter: &'a Adapter<'a>,
    scratch_type: Option<&'a ScratchType>,
    created: Vec<Record>,
    /// Every id that a write has returned, even in an answer that was otherwise wrong.
    to_remove: Vec<String>,
    removed: Option<String>,
}

/// The scratch records, once all have been created.
pub struct ScratchRecords<'a> {
    pub descriptor: &'a TypeDescriptor,
    pub records: Vec<Record>,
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

impl<'a> Scratch<'a> {
    pub fn new(adapter: &'a Adapter<'a>, scratch_type: Option<&'a ScratchType>) -> Self {
        Self { adapter, scratch_type, created: Vec::new(), to_remove: Vec::new(), removed: None }
    }

    fn scratch_type(&self) -> CheckResult<(&'a ScratchType, &'a TypeDescriptor)> {
        let advice = "needs --scratch-type and --scratch-fields";
        let Some(given) = self.scratch_type else { return skip(advice) };
        let found = self.adapter.catalog.described(&given.name);
        let Some(descriptor) = found else { return skip("the scratch type was not described") };
        Ok((given, descriptor))
    }

    pub fn created(&self) -> CheckResult<ScratchRecords<'a>> {
        let (scratch_type, descriptor) = self.scratch_type()?;
        skip_if(self.created.len() < RECORDS, "the scratch records were not created")?;
        let records = self.created.clone();
        Ok(ScratchRecords { descriptor, records, fields: fields_with(scratch_type, "#1") })
    }

    /// The id of a scratch record, if they are of the type `type_id`.
    pub fn id_of_type(&self, type_id: Option<&str>) -> Option<String> {
        let created = self.created().ok()?;
        (created.descriptor.type_id == type_id?).then(|| created.records[0].external_id.clone())
    }

    pub async fn create(&mut self) -> CheckResult {
        let catalog = &self.adapter.catalog;
        if let Some(ScratchType { name, .. }) = self.scratch_type {
            catalog.listed()?;
            let expected = format_args!("`{name}` (--scratch-type) among the entry points");
            ensure(catalog.entry(name).is_some(), expected, catalog.type_ids())?;
        }
        let (scratch_type, TypeDescriptor { display_name: name, .. }) = self.scratch_type()?;
        for number in 1..=RECORDS {
            let params = CreateRecord {
                record_type: name.clone(),
                fields: fields_with(scratch_type, &format!("#{number}")),
                mutation_context: mutation_context(),
                ..Default::default()
            };
            let record = self.write(params).await?;
            let id = &record.external_id;
            let is_new = self.created.iter().all(|other| other.external_id != *id);
            ensure(is_new && !id.is_empty(), "a new externalId for each record", raw(&record))?;
            let is_named = record.record_type.is_empty() || record.record_type == *name;
            ensure(is_named, format_args!("the recordType `{name}`"), raw(&record))?;
            self.adapter.seen.borrow_mut().push((name.clone(), record.data.clone()));
            self.created.push(record);
        }
        Ok(self.to_remove.join(", "))
    }

    pub async fn update(&mut self) -> CheckResult {
        let ((scratch_type, descriptor), created) = (self.scratch_type()?, self.created()?);
        let id = &created.records[1].external_id;
        let fields = fields_with(scratch_type, "#2 updated");
        let record = match self.write(change(descriptor, id, fields.clone())).await? {
            Updated::Record(record) if record.external_id == *id => record,
            other => return fail(format_args!("the record `{id}`"), raw(&other)),
        };
        let stored = self.read(descriptor, id).await?;
        if let Some((name, written)) = first_text_field(&fields) {
            for value in stored.iter().chain([&record.data]).filter_map(|data| data.get(name)) {
                ensure(value == written, format_args!("`{name}` to be {written}"), value)?;
            }
        }
        self.adapter.seen.borrow_mut().push((descriptor.display_name.clone(), record.data));
        Ok(id.clone())
    }

    /// Tries to delete every record, even after a failure.
    pub async fn delete(&mut self) -> CheckResult {
        let ((_, descriptor), ids) = (self.scratch_type()?, std::mem::take(&mut self.to_remove));
        skip_if(ids.is_empty(), "no scratch record was created")?;
        let (mut left, mut first_error) = (Vec::new(), Ok(()));
        for id in &ids {
            match self.delete_one(descriptor, id).await {
                Ok(()) => self.removed = Some(id.clone()),
                Err(error) => {
                    left.push(id.as_str());
                    first_error = first_error.and(Err(error));
                }
            }
        }
        let advice = format!("so remove {} by hand", left.join(", "));
        // A host never asks to delete such a record, so the module may refuse.
        let is_excused = !descriptor.deletable && first_error.is_err();
        skip_if(is_excused, format_args!("the type is not `deletable`, {advice}"))?;
        first_error.map(|()| ids.join(", ")).map_err(|error| error.with_clause(&advice))
    }

    async fn delete_one(&self, descriptor: &TypeDescriptor, id: &str) -> CheckResult<()> {
        let (record_type, external_id) = (descriptor.display_name.clone(), id.to_owned());
        let params =
            DeleteRecord { record_type, external_id, mutation_context: mutation_context() };
        self.adapter.client.call(params).await?;
        // A failed read is for `update-record` to report.
        let left = self.read(descriptor, id).await.ok().flatten();
        ensure(left.is_none(), format_args!("`readRecord` to find no `{id}`"), raw(&left))
    }

    pub async fn update_missing(&mut self) -> CheckResult {
        let (scratch_type, descriptor) = self.scratch_type()?;
        let Some(id) = self.removed.take() else { return skip("no scratch record was deleted") };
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
    async fn write<M: Method>(&mut self, params: M) -> CheckResult<M::Output> {
        let sent = self.adapter.client.send(M::NAME, &params).await;
        let outcome = sent.map_err(|error| error.with_clause("so a scratch record may be left"))?;
        let result = outcome.map_err(|error| refused(M::NAME, &error))?;
        let answer = Value::deserialize(&*result).unwrap_or_default();
        let id = match &answer["externalId"] {
            Value::String(id) => Some(id.clone()),
            id => id.is_number().then(|| id.to_string()),
        };
        let id = id.filter(|id| answer["notFound"] != true && !self.to_remove.contains(id));
        // If an update returns the id of another record, that record must not be deleted.
        let is_created = M::NAME == CreateRecord::NAME;
        self.to_remove.extend(id.filter(|id| is_created || json!(params)["externalId"] == **id));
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
    let (record_type, external_id) = (descriptor.display_name.clone(), id.to_owned());
    let mutation_context = mutation_context();
    UpdateRecord { record_type, external_id, fields, mutation_context, ..Default::default() }
}
