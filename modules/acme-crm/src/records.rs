//! Records, kept in a [`Store`] that other calls and other processes are changing too.
//!
//! | Key                          | Value                      |
//! |------------------------------|----------------------------|
//! | `last/<type>`                | The last number given out  |
//! | `<type>/<number>`            | The record                 |
//! | `thread/<company>/<comment>` | `null`: an index           |
//! | `request/<key>`              | What a keyed action did    |
//!
//! Numbers in keys are padded, so that key order is creation order.

use lf_kit::methods::Fields;
use lf_kit::{Entry, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::decks;
use crate::schema::{DECK, Id, Type};
use crate::store::Store;

#[derive(Serialize, Deserialize)]
pub(crate) struct Stored {
    pub fields: Fields,
    /// For a comment, the number of its company.
    company: Option<u64>,
}

impl Stored {
    pub fn company(&self) -> Option<Id> {
        self.company.map(|number| Id { kind: Type::Company, number })
    }
}

/// Records that are listed together, oldest first.
#[derive(Clone, Copy)]
pub(crate) enum Collection {
    All(Type),
    Thread(Id),
}

impl Collection {
    pub fn kind(self) -> Type {
        match self {
            Self::All(kind) => kind,
            Self::Thread(_) => Type::Comment,
        }
    }

    fn prefix(self) -> String {
        match self {
            Self::All(kind) => format!("{}/", kind.slug()),
            Self::Thread(company) => format!("thread/{:020}/", company.number),
        }
    }

    fn key(self, number: u64) -> String {
        format!("{}{number:020}", self.prefix())
    }

    fn id(self, key: &str) -> Result<Id> {
        Ok(Id { kind: self.kind(), number: key.trim_start_matches(&self.prefix()).parse()? })
    }
}

fn key(id: Id) -> String {
    Collection::All(id.kind).key(id.number)
}

fn counter(kind: Type) -> String {
    format!("last/{}", kind.slug())
}

pub(crate) struct Records {
    pub store: Store,
}

impl Records {
    async fn get(&self, id: Id) -> Result<Option<Stored>> {
        Ok(self.store.get(&key(id)).await?.map(serde_json::from_value).transpose()?)
    }

    /// Looks a record up by the id that a caller sent.
    pub async fn find(&self, kind: Type, id: &str) -> Result<Option<(Id, Fields)>> {
        let Some(id) = Id::parse(kind, id) else { return Ok(None) };
        Ok(self.get(id).await?.map(|record| (id, record.fields)))
    }

    /// The last number that was given out, or 0.
    pub async fn last_number(&self, kind: Type) -> Result<u64> {
        Ok(self.store.get(&counter(kind)).await?.and_then(|last| last.as_u64()).unwrap_or(0))
    }

    pub async fn was_allocated(&self, id: Id) -> Result<bool> {
        Ok((1..=self.last_number(id.kind).await?).contains(&id.number))
    }

    pub async fn ids(&self, of: Collection, after: Option<Id>, limit: usize) -> Result<Vec<Id>> {
        let after = after.map(|id| of.key(id.number));
        let entries = self.store.list(&of.prefix(), after.as_deref(), limit).await?;
        entries.iter().map(|entry| of.id(&entry.key)).collect()
    }

    /// Skips records that have been deleted since they were listed.
    pub async fn load(&self, ids: Vec<Id>) -> Result<Vec<(Id, Fields)>> {
        let mut found = Vec::with_capacity(ids.len());
        for id in ids {
            found.extend(self.get(id).await?.map(|record| (id, record.fields)));
        }
        Ok(found)
    }

    pub async fn all(&self, collection: Collection) -> Result<Vec<(Id, Fields)>> {
        // A thread's entries are only an index, while a type's entries hold the records.
        if let Collection::Thread(_) = collection {
            return self.load(self.ids(collection, None, usize::MAX).await?).await;
        }
        let read =
            |Entry { key, value }| Ok((collection.id(&key)?, Stored::deserialize(value)?.fields));
        let entries = self.store.list(&collection.prefix(), None, usize::MAX).await?;
        entries.into_iter().map(read).collect()
    }

    /// Allocates an id that no other record has had.
    pub async fn allocate_id(&self, kind: Type) -> Result<Id> {
        Ok(Id { kind, number: self.store.increment(&counter(kind)).await? })
    }

    /// Stores a company under an id that was allocated for it, unless the company already exists.
    pub async fn create_if_absent(&self, id: Id, fields: &Fields) -> Result<()> {
        let record = Stored { fields: fields.clone(), company: None };
        self.store.get_or_set(&key(id), serde_json::to_value(record)?).await.map(drop)
    }

    pub async fn create(&self, kind: Type, fields: &Fields, company: Option<Id>) -> Result<Id> {
        let id = self.allocate_id(kind).await?;
        let record = Stored { fields: fields.clone(), company: company.map(|id| id.number) };
        self.store.set(&key(id), serde_json::to_value(record)?).await?;
        if let Some(company) = company {
            self.store.set(&Collection::Thread(company).key(id.number), Value::Null).await?;
            // A concurrent deletion of the company may have missed this comment.
            if self.get(company).await?.is_none() {
                self.remove(id).await?;
            }
        }
        Ok(id)
    }

    /// Merges `changes` into a record. A record that is deleted meanwhile stays deleted.
    pub async fn update(&self, id: Id, changes: &Fields) -> Result<Option<Stored>> {
        let key = key(id);
        while let Some(stored) = self.store.get(&key).await? {
            let mut record = Stored::deserialize(&stored)?;
            let before = record.fields.clone();
            record.fields.extend(changes.clone());
            if self.store.replace(&key, &stored, serde_json::to_value(&record)?).await? {
                if changes.contains_key(DECK) {
                    decks::discard(&before);
                }
                return Ok(Some(record));
            }
        }
        Ok(None)
    }

    /// Deleting a company also deletes its comments.
    pub async fn delete(&self, id: Id) -> Result<()> {
        self.remove(id).await?;
        if id.kind == Type::Company {
            for comment in self.ids(Collection::Thread(id), None, usize::MAX).await? {
                self.remove(comment).await?;
            }
        }
        Ok(())
    }

    async fn remove(&self, id: Id) -> Result<()> {
        let Some(record) = self.get(id).await? else { return Ok(()) };
        if let Some(company) = record.company() {
            self.store.delete(&Collection::Thread(company).key(id.number)).await?;
        }
        self.store.delete(&key(id)).await?;
        decks::discard(&record.fields);
        Ok(())
    }
}
