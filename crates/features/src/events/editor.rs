//! Creates, replaces, deletes and describes the listens that applications ask for.

use std::sync::Arc;

use jiff::Timestamp;
use lf_api::listens::{CreatedListen, ListenPage, ListenQuery, ListenRequest};
use lf_api::receipts::Receipt;
use lf_base::suggest::hint;
use lf_base::{json, readable};
use lf_call::dispatch::unavailable;
use lf_call::modules::Module;
use lf_call::scope::ScopedToken;
use lf_config::Listen;
use lf_protocol::{CallError, code};

use super::reconciler::Reconciler;
use super::recorded_listens;
use crate::connectors::BAD_CONNECTION;
use crate::error::{EventError, Result};
use crate::listens::{Connections, Entry, Listens, StoredListen, name_clash, read_listen};
use crate::queues::stored;
use crate::receipts::Receipts;

/// Each host keeps every listen in memory.
const MAX_LISTENS: u64 = 100_000;
const MAX_NAME_LENGTH: usize = 100;
const DEFAULT_PAGE_SIZE: usize = 100;
const MAX_PAGE_SIZE: usize = 1000;

/// What to do if a different listen has the name.
#[derive(Clone, Copy, PartialEq)]
enum IfTaken {
    Refuse,
    Replace,
}

#[derive(Clone)]
pub struct ListenEditor {
    pub(super) reconciler: Arc<Reconciler>,
    pub(super) receipts: Arc<Receipts>,
}

impl ListenEditor {
    /// A repeat of the request that created a listen succeeds, and changes nothing.
    pub async fn create(&self, request: ListenRequest) -> Result<CreatedListen> {
        self.complete_and_save(request, IfTaken::Refuse).await
    }

    pub async fn put(&self, name: String, mut request: ListenRequest) -> Result<CreatedListen> {
        if request.name.take().is_some_and(|given| given != name) {
            return Err(EventError::BadRequest(
                "`name` differs from the path's; leave it out".into(),
            ));
        }
        self.complete_and_save(ListenRequest { name: Some(name), ..request }, IfTaken::Replace)
            .await
    }

    pub async fn get(&self, name: &str) -> Result<CreatedListen> {
        self.listens().created.catch_up().await?;
        let (plan, entry) =
            (self.listens().plan(), self.listens().created.read().get(name).cloned());
        let Some(entry) = entry else {
            let declared =
                name_clash(name, &plan.project).map(|why| format!("{why}; see `lf status`"));
            return Err(EventError::NotFound(
                declared.unwrap_or_else(|| plan.no_such_listen(name, MAX_NAME_LENGTH)),
            ));
        };
        Ok(self.describe(name, &entry))
    }

    /// A scoped token is shown only its own listens, and `next` names no other.
    pub async fn list(
        &self,
        query: ListenQuery,
        token: Option<&ScopedToken>,
    ) -> Result<ListenPage> {
        self.listens().created.catch_up().await?;
        let limit = query.limit.unwrap_or(DEFAULT_PAGE_SIZE).clamp(1, MAX_PAGE_SIZE);
        let matches = |module: &str, using: Option<&str>| {
            query.module.as_ref().is_none_or(|wanted| wanted == module)
                && (query.using.is_none() || query.using.as_deref() == using)
        };
        let is_wanted = |(_, entry): &(&String, &Arc<Entry>)| entry.is_of(matches);
        let mut page = {
            let created = self.listens().created.read();
            let wanted =
                created.after(query.after.as_deref().unwrap_or_default()).filter(is_wanted);
            let wanted = wanted.filter(|(name, entry)| {
                token.is_none_or(|token| {
                    token.names_listen(name)
                        && token.check_listen_request(&entry.stored().request).is_ok()
                })
            });
            Vec::from_iter(
                wanted.take(limit + 1).map(|(name, entry)| (name.clone(), Arc::clone(entry))),
            )
        };
        let has_more = page.len() > limit;
        page.truncate(limit);
        let next = page.last().filter(|_| has_more).map(|(name, _)| name.clone());
        let listens = page.iter().map(|(name, entry)| self.describe(name, entry)).collect();
        Ok(ListenPage { listens, next })
    }

    /// Says whether there was such a listen. Its subscription or poll ends, unless it is shared.
    pub async fn delete(&self, name: String) -> Result<bool> {
        self.listens().created.catch_up().await?;
        let entry = self.listens().created.read().get(&name).cloned();
        let clash = name_clash(&name, &self.listens().plan().project);
        if let Some(clash) = clash.as_ref().filter(|_| entry.is_none()) {
            return Err(EventError::Conflict(format!("{clash}; remove it there")));
        }
        if name.len() > MAX_NAME_LENGTH {
            return Ok(false);
        }
        let editor = self.clone();
        self.run_to_end(async move {
            let created = &editor.listens().created;
            let deleted = created.store.delete(&name).await;
            // A write that has failed may still have been made.
            created.refresh(&name).await?;
            let deleted = deleted?;
            if let Some(old) = entry.map(|entry| entry.stored()) {
                if clash.is_none() {
                    editor.forget(&name, &old).await?;
                }
                editor.reconciler.review(&old.request.module, Connections::default()).await;
            }
            Ok(deleted)
        })
        .await
    }

    /// Gives a listen the name and the time that it lacks. A replay gives it the recorded ones, and
    /// replaces what an earlier replay has left under that name.
    async fn complete_and_save(
        &self,
        asked: ListenRequest,
        if_taken: IfTaken,
    ) -> Result<CreatedListen> {
        let shared = &self.reconciler.parts.shared;
        let mut request = ListenRequest { name: None, ..asked.clone() };
        let created = match recorded_listens::recall(shared, &asked).await {
            Some(chosen) => {
                request.using = chosen.using;
                self.save(chosen.name, request, chosen.created_at, IfTaken::Replace).await?
            }
            None => {
                let name =
                    asked.name.clone().unwrap_or_else(|| format!("lsn_{}", stored::fresh_name()));
                self.save(name, request, Timestamp::now(), if_taken).await?
            }
        };
        recorded_listens::note(shared, &asked, &created);
        Ok(created)
    }

    async fn save(
        &self,
        name: String,
        mut request: ListenRequest,
        created_at: Timestamp,
        if_taken: IfTaken,
    ) -> Result<CreatedListen> {
        self.listens().created.catch_up().await?;
        let old = self.listens().created.read().get(&name).map(|old| old.stored().request);
        // A repeat means the connection that the first request was given, whatever the default is now.
        request.using = request
            .using
            .or(old.filter(|old| old.module == request.module).and_then(|old| old.using));
        let mut new = StoredListen { request, created_at };
        Box::pin(self.check(&name, &mut new)).await?;
        let editor = self.clone();
        self.run_to_end(async move {
            let module = new.request.module.clone();
            let written = editor.write(&name, new, if_taken).await;
            editor.listens().created.refresh(&name).await?;
            written?;
            editor.reconciler.review(&module, Connections::default()).await;
            editor.get(&name).await
        })
        .await
    }

    async fn write(&self, name: &str, mut new: StoredListen, if_taken: IfTaken) -> Result<()> {
        let store = &self.listens().created.store;
        loop {
            let expected = store.get(name).await?;
            match expected.as_deref().map(|record| StoredListen::read(name, record)) {
                None if self.listens().created_count() >= MAX_LISTENS => {
                    let why = format!(
                        "there are {MAX_LISTENS} created listens, which is the most; delete some"
                    );
                    return Err(EventError::Conflict(why));
                }
                Some(Ok(old)) if old.request == new.request => return Ok(()),
                Some(Err(newer @ EventError::Newer { .. })) => return Err(newer),
                Some(_) if if_taken == IfTaken::Refuse => {
                    return Err(EventError::Conflict(format!(
                        "a different listen is named `{name}`; choose another name, or replace it \
                         with PUT"
                    )));
                }
                Some(Ok(old)) if has_same_owner(&old.request, &new.request) => {
                    new.created_at = old.created_at
                }
                old => {
                    self.check_name_is_clear(name, &new.request).await?;
                    self.forget(name, &old.and_then(Result::ok).unwrap_or_else(|| new.clone()))
                        .await?;
                }
            }
            if store.replace(name, expected.as_deref(), &new).await? {
                return Ok(());
            }
        }
    }

    /// Whoever has a name is given the receipts that are kept under it, which must be their own.
    async fn check_name_is_clear(&self, name: &str, request: &ListenRequest) -> Result<()> {
        let is_foreign = |old: Receipt| {
            (&*old.listen, &old.module, &old.connection) != (name, &request.module, &request.using)
        };
        if self.listens().is_group(name)
            || self.receipts.newest(name).await?.is_some_and(is_foreign)
        {
            return Err(EventError::Conflict(format!(
                "receipts of a group, or of another module or connection, are kept under the name \
                 `{name}`; choose another name"
            )));
        }
        Ok(())
    }

    /// Deletes what a listen has left in the store, apart from its receipts, so that no later
    /// listen of its name inherits it.
    async fn forget(&self, name: &str, StoredListen { request, .. }: &StoredListen) -> Result<()> {
        self.receipts.forget(name).await?;
        self.reconciler
            .parts
            .schedules
            .forget(name, &request.module, request.using.as_deref())
            .await
    }

    /// Refuses a listen that could not work, and gives the request its connection.
    async fn check(&self, name: &str, new: &mut StoredListen) -> Result<()> {
        let (parts, plan) = (&self.reconciler.parts, self.listens().plan());
        if let Some(clash) = name_clash(name, &plan.project) {
            return Err(EventError::Conflict(format!("{clash}; choose another name")));
        }
        readable::check_depth(&json::raw(&new.request))
            .map_err(|why| EventError::BadRequest(format!("the listen {why}")))?;
        let mut listen = read_listen(name, new, &plan.project).map_err(EventError::BadRequest)?;
        self.check_group(&listen).map_err(EventError::BadRequest)?;
        let gone = || EventError::Module(unavailable("the module is not in the project yet"));
        let module = parts.shared.supervisor.module(&listen.module).ok_or_else(gone)?;
        let instance =
            module.ready().await.map_err(|error| EventError::Module(unavailable(error)))?;
        if !instance.manifest.credentials.is_empty() {
            listen.using = Some(self.connection(&module, listen.using.as_deref()).await?);
            new.request.using.clone_from(&listen.using);
        }
        let mut problems = self.listens().problems(&listen);
        if problems.is_empty() {
            problems.extend(parts.edges.refusal(&listen).await);
        }
        if !problems.is_empty() {
            return Err(EventError::BadRequest(problems.join("\n")));
        }
        let Some(trigger) = &listen.trigger else { return Ok(()) };
        let connecting =
            self.listens().activations.connect(&module, &listen, trigger, listen.using.as_deref());
        connecting.await.map(drop).map_err(refusal)
    }

    fn check_group(&self, listen: &Listen) -> Result<(), String> {
        let Some(group) = &listen.group else { return Ok(()) };
        let groups = &self.listens().plan().project.listen_groups;
        if !groups.contains(group) {
            let (shown, names) = (
                json::excerpt(&json::raw(group)),
                Vec::from_iter(groups.iter().map(String::as_str)),
            );
            return Err(format!(
                "group: `listenGroups` in lf.yaml does not have {shown}; {}",
                hint(group, &names)
            ));
        }
        listen
            .fire
            .as_ref()
            .map_or(Ok(()), |_| Err("group: conflicts with `fire`; keep one".into()))
    }

    /// The connection that a call with this `using` would act as now.
    async fn connection(&self, module: &Arc<Module>, using: Option<&str>) -> Result<String> {
        let found = self.reconciler.parts.shared.calls.caller(module, using).connection().await;
        found.map_err(refusal)?.map(|connection| connection.name).ok_or_else(|| {
            let name = module.name();
            EventError::BadRequest(format!(
                "module `{name}` has no connection yet; run `lf credential add {name}`"
            ))
        })
    }

    fn describe(&self, name: &str, entry: &Entry) -> CreatedListen {
        let (parts, listen) = (&self.reconciler.parts, entry.listen.as_ref());
        let StoredListen { request, created_at } = entry.stored();
        let webhook = recorded_listens::webhook(&parts.shared, &request.module, name)
            .or_else(|| parts.subscriptions.status_for(listen?));
        let error = (self.listens().entry_error(entry))
            .or_else(|| webhook.as_ref()?.error.clone())
            .or_else(|| parts.edge_polls.error_of(listen?))
            .or_else(|| parts.schedules.error_of(listen?))
            .or_else(|| self.receipts.problem(name));
        CreatedListen { name: name.into(), request, created_at, webhook, error }
    }

    /// A write must reach this host's copy and the other hosts, even if its caller has left.
    async fn run_to_end<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        let task = self.reconciler.parts.shared.queues.tasks.spawn(work);
        task.await.map_err(|error| EventError::Store(error.to_string()))?
    }

    fn listens(&self) -> &Listens {
        &self.reconciler.parts.shared.listens
    }
}

fn has_same_owner(a: &ListenRequest, b: &ListenRequest) -> bool {
    (&a.module, &a.using) == (&b.module, &b.using)
}

/// A fault of the connection is the request's. Any other may pass.
fn refusal(error: CallError) -> EventError {
    match &*error.code {
        code::CREDENTIAL_MISSING | BAD_CONNECTION => EventError::BadRequest(error.message),
        _ => EventError::Module(error),
    }
}
