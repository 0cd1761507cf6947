//! The kit's kv, as the client that the rest of this crate is written on.

use lf_kit::Kv;
use lf_kit::protocol::CallError;
use lf_kit::protocol::slots::{KvAnswer, KvClient, KvEntry, KvOp};

pub(crate) struct KvDoor(pub Kv);

impl KvClient for KvDoor {
    type Error = CallError;

    async fn send(&self, op: KvOp) -> Result<KvAnswer, CallError> {
        let kv = &self.0;
        let answer = match op {
            KvOp::Get { key } => kv.get(&key).await.map(KvAnswer::Got),
            KvOp::Set { key, value } => kv.set(&key, &value).await.map(|()| KvAnswer::Set),
            KvOp::Delete { key } => kv.delete(&key).await.map(KvAnswer::Deleted),
            KvOp::CompareAndSet { key, expected, value } => {
                let wrote = kv.compare_and_set(&key, expected.as_ref(), &value).await;
                wrote.map(|wrote| KvAnswer::Compared { wrote })
            }
            KvOp::List { prefix, after, limit } => {
                kv.page(&prefix, after.as_deref(), limit).await.map(|page| {
                    let entries = page.entries.into_iter();
                    let entries =
                        entries.map(|entry| KvEntry { key: entry.key, value: entry.value });
                    KvAnswer::Listed { entries: entries.collect(), next: page.next }
                })
            }
        };
        answer.map_err(|error| CallError::new(error.code(), error.to_string()))
    }
}
