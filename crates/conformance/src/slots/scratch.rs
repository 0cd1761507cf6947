//! The installs and queues that a check makes in a store, and their removal.

use lf_base::json::raw;
use lf_protocol::slots::{KvAnswer, KvCall, KvClient, KvOp};
use serde_json::json;

use super::probe::{Probe, concurrently};
use crate::report::{CheckError, CheckResult, fail};

/// No check writes enough keys for more pages than this.
const MAX_PAGES: usize = 20;

/// The name of a check's install, and of its queue.
pub fn scratch(probe: &Probe<'_>) -> String {
    probe.has_used_store.get_or_init(|| ());
    probe.name.clone()
}

/// A second install and queue, whose name starts with that of the first.
pub fn neighbour(probe: &Probe<'_>) -> String {
    format!("{}-b", scratch(probe))
}

/// The keys of a scratch install, for the ordinary operations of a check.
pub struct ScratchKv<'a> {
    probe: &'a Probe<'a>,
    install: String,
}

impl<'a> ScratchKv<'a> {
    pub fn new(probe: &'a Probe<'a>) -> Self {
        Self { probe, install: scratch(probe) }
    }

    /// The keys of every page.
    pub async fn pages(
        &self,
        prefix: &str,
        mut after: Option<String>,
        limit: Option<usize>,
    ) -> CheckResult<Vec<Vec<String>>> {
        let mut pages = Vec::new();
        while pages.len() < MAX_PAGES {
            let (entries, next) = self.page(prefix, after, limit).await?;
            pages.push(entries.into_iter().map(|entry| entry.key).collect());
            let Some(next) = next else { return Ok(pages) };
            after = Some(next);
        }
        let came = format!("{MAX_PAGES} pages that each had one");
        fail("kv.list to reach a page without `next`", came)
    }

    async fn clear(&self) -> CheckResult<()> {
        for keys in self.pages("", None, None).await?.concat().chunks(32) {
            concurrently(keys.len(), async |index| self.delete(&keys[index]).await).await?;
        }
        Ok(())
    }
}

impl KvClient for ScratchKv<'_> {
    type Error = CheckError;

    async fn send(&self, op: KvOp) -> CheckResult<KvAnswer> {
        let call = KvCall { install: self.install.clone(), op };
        let result = self.probe.call_raw(call.method(), &raw(&call)).await?;
        call.op.read_answer(&result).map_err(CheckError::misshapen)
    }
}

/// Deletes a check's keys, and marks its items as done.
pub async fn clean_up(probe: &Probe<'_>) -> CheckResult<()> {
    let names = [scratch(probe), neighbour(probe)];
    let clean = async |index: usize| {
        let kv = ScratchKv { probe, install: names[index].clone() };
        kv.clear().await.and(finish_items(probe, &kv.install).await)
    };
    concurrently(names.len(), clean).await.map(drop)
}

async fn finish_items(probe: &Probe<'_>, queue: &str) -> CheckResult<()> {
    // The largest check has one pending item more than a move takes.
    for from in ["pending", "pending", "dead"] {
        probe.call("queue.move", json!({"queue": queue, "from": from, "to": "done"})).await?;
    }
    Ok(())
}
