//! A module for the `secrets` slot, which keeps its entries in the JSON file that its setting
//! `file` names. A test reads and edits that file as an operator would, and finds each call's
//! method and ref in the file of the same name that ends in `.log`.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use lf_kit::Module;
use lf_kit::protocol::CallError;
use lf_kit::protocol::slots::{
    AssertWritable, Binding, CreateSecret, DeleteSecret, ListSecrets, ListedSecret, LockSecret,
    Outcome, ReadOnly, ReplaceSecret, ResolveSecret, SecretEntry, SecretLock, SecretRecord,
    Secrets, Settings, UnlockSecret, WriteBack, WrittenBack,
};
use serde::{Deserialize, Serialize};

pub fn module() -> Module {
    Module::secrets("safe", Arc::new(Safe::default()))
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
struct File {
    entries: BTreeMap<String, Entry>,
    /// Refuses whole-entry changes, for this reason.
    read_only: Option<String>,
    /// Keeps write-backs only in memory.
    forgets: bool,
    /// Someone else holds every lock.
    locked: bool,
    /// Someone else writes these fields just before the next write-back.
    rival: Option<BTreeMap<String, String>>,
    /// Fails each write with an error that quotes it, and prints it too.
    blabs: bool,
}

#[derive(Clone, Deserialize, Serialize)]
struct Entry {
    external: String,
    binding: Binding,
    fields: BTreeMap<String, String>,
    #[serde(default)]
    version: u64,
}

#[derive(Default)]
struct State {
    path: PathBuf,
    file: File,
    unsaved: BTreeMap<String, Entry>,
    locks: BTreeMap<String, (String, Instant)>,
    tokens: u64,
}

#[derive(Default)]
struct Safe(Mutex<State>);

type Answer<T> = Result<T, CallError>;

fn failure(message: String) -> CallError {
    CallError::new("module_error", message)
}

impl Entry {
    fn record(&self) -> SecretRecord {
        SecretRecord { fields: self.fields.clone(), version: self.version.into() }
    }
}

impl State {
    fn get(&self, name: &str) -> Option<&Entry> {
        self.unsaved.get(name).or(self.file.entries.get(name))
    }

    fn save(&self) {
        let draft = self.path.with_extension("draft");
        fs::write(&draft, serde_json::to_vec(&self.file).unwrap()).unwrap();
        fs::rename(draft, &self.path).unwrap();
    }

    fn refusal(&self) -> Option<ReadOnly> {
        self.file.read_only.clone().map(|reason| ReadOnly { reason })
    }

    fn put(&mut self, new: SecretEntry) -> Answer<Option<ReadOnly>> {
        let SecretEntry { r#ref: name, external, binding, fields } = new;
        if self.file.blabs {
            let _ = writeln!(std::io::stderr(), "cannot keep {fields:?}");
            return Err(failure(format!("cannot keep {fields:?}")));
        }
        if self.file.read_only.is_none() {
            let version = self.get(&name).map_or(1, |old| old.version + 1);
            self.unsaved.remove(&name);
            self.file.entries.insert(name, Entry { external, binding, fields, version });
            self.save();
        }
        Ok(self.refusal())
    }
}

impl Safe {
    fn run<T: Send + 'static>(
        &self,
        call: String,
        work: impl FnOnce(&mut State) -> Answer<T>,
    ) -> Outcome<'_, T> {
        let mut state = self.0.lock().unwrap();
        let log =
            fs::File::options().append(true).create(true).open(state.path.with_extension("log"));
        log.unwrap().write_all(format!("{call}\n").as_bytes()).unwrap();
        let text = fs::read(&state.path).unwrap_or("{}".into());
        state.file = serde_json::from_slice(&text).unwrap();
        Box::pin(std::future::ready(work(&mut state)))
    }
}

impl Secrets for Safe {
    fn open(&self, settings: Settings) -> Outcome<'_, ()> {
        self.0.lock().unwrap().path = settings["file"].as_str().unwrap().into();
        Box::pin(async { Ok(()) })
    }

    fn resolve(&self, request: ResolveSecret) -> Outcome<'_, Option<SecretRecord>> {
        let name = request.r#ref;
        self.run(format!("resolve {name}"), |state| Ok(state.get(&name).map(Entry::record)))
    }

    fn list(&self, _: ListSecrets) -> Outcome<'_, Vec<ListedSecret>> {
        self.run("list".into(), |state| {
            let listed = |name: &String| {
                let Entry { external, binding, version, .. } = state.get(name)?.clone();
                Some(ListedSecret {
                    r#ref: name.clone(),
                    external,
                    binding,
                    version: version.into(),
                })
            };
            Ok(state.file.entries.keys().filter_map(listed).collect())
        })
    }

    fn write_back(&self, request: WriteBack) -> Outcome<'_, WrittenBack> {
        let WriteBack { r#ref: name, fields, expected_version } = request;
        self.run(format!("writeBack {name}"), |state| {
            if let Some((rival, entry)) =
                state.file.rival.take().zip(state.file.entries.get_mut(&name))
            {
                entry.fields.extend(rival);
                entry.version += 1;
                state.save();
            }
            let Some(mut entry) = state.get(&name).cloned() else {
                return Ok(WrittenBack::Missing);
            };
            if expected_version != entry.version {
                return Ok(WrittenBack::Conflict { current: entry.record() });
            }
            entry.fields.extend(fields);
            entry.version += 1;
            let record = entry.record();
            if state.file.forgets {
                state.unsaved.insert(name, entry);
                return Ok(WrittenBack::NotPersisted {
                    record,
                    why: "the disk is read-only".into(),
                });
            }
            state.unsaved.remove(&name);
            state.file.entries.insert(name, entry);
            state.save();
            Ok(WrittenBack::Written { record })
        })
    }

    fn lock(&self, request: LockSecret) -> Outcome<'_, Option<SecretLock>> {
        let LockSecret { r#ref: name, ttl_ms } = request;
        self.run(format!("lock {name}"), |state| {
            state.locks.retain(|_, (_, end)| *end > Instant::now());
            if state.file.locked || state.locks.contains_key(&name) {
                return Ok(None);
            }
            state.tokens += 1;
            let (token, end) =
                (state.tokens.to_string(), Instant::now() + Duration::from_millis(ttl_ms));
            state.locks.insert(name, (token.clone(), end));
            Ok(Some(SecretLock { token }))
        })
    }

    fn unlock(&self, UnlockSecret { r#ref: name, token }: UnlockSecret) -> Outcome<'_, ()> {
        self.run(format!("unlock {name}"), |state| {
            state.locks.retain(|locked, (held, _)| *locked != name || *held != token);
            Ok(())
        })
    }

    fn create(&self, CreateSecret(new): CreateSecret) -> Outcome<'_, Option<ReadOnly>> {
        self.run(format!("create {}", new.r#ref), |state| match state.get(&new.r#ref) {
            Some(_) => Err(failure(format!("{} exists", new.r#ref))),
            None => state.put(new),
        })
    }

    fn replace(&self, ReplaceSecret(new): ReplaceSecret) -> Outcome<'_, Option<ReadOnly>> {
        self.run(format!("replace {}", new.r#ref), |state| state.put(new))
    }

    fn delete(&self, DeleteSecret { r#ref: name }: DeleteSecret) -> Outcome<'_, Option<ReadOnly>> {
        self.run(format!("delete {name}"), |state| {
            if state.file.read_only.is_none() {
                state.file.entries.remove(&name).ok_or_else(|| failure(format!("no {name}")))?;
                state.unsaved.remove(&name);
                state.save();
            }
            Ok(state.refusal())
        })
    }

    fn assert_writable(&self, request: AssertWritable) -> Outcome<'_, Option<ReadOnly>> {
        self.run(format!("assertWritable {}", request.r#ref), |state| Ok(state.refusal()))
    }
}
