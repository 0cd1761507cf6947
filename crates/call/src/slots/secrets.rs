//! The `secrets` slot over the wire. Whatever passes either way is masked in the module's errors
//! and output, and travels only over a socket, loopback or HTTPS.

use std::collections::BTreeMap;

use lf_base::Secret;
use lf_protocol::CallError;
use lf_protocol::methods::Method;
use lf_protocol::slots::{
    AssertWritable, CreateSecret, DeleteSecret, ListSecrets, ListedSecret, LockSecret, Outcome,
    ReadOnly, ReplaceSecret, ResolveSecret, SecretLock, SecretRecord, Secrets, UnlockSecret,
    WriteBack, WrittenBack,
};
use serde::Deserialize;

use super::wire::ModuleSlot;
use crate::dispatch::DispatchState;

fn secrets_in(fields: &BTreeMap<String, String>) -> Vec<Secret> {
    fields.values().filter(|value| !value.is_empty()).cloned().map(Secret::new).collect()
}

impl ModuleSlot {
    async fn confide<M: Method>(
        &self,
        sent: Vec<Secret>,
        params: M,
    ) -> Result<M::Output, CallError> {
        let state = DispatchState::default();
        state.add_secrets(&sent.into());
        state.reserve_for(&self.module().spec());
        self.call(M::NAME, &params, state, |result| M::Output::deserialize(result)).await
    }

    /// Calls one of the methods that may answer `read_only`.
    async fn change<M: Method<Output = Option<ReadOnly>>>(
        &self,
        sent: Vec<Secret>,
        params: M,
    ) -> Result<Option<ReadOnly>, CallError> {
        let refusal = self.confide(sent, params).await?;
        Ok(refusal.map(|ReadOnly { reason }| ReadOnly { reason: self.masked(reason) }))
    }

    fn learn(&self, record: &SecretRecord) {
        let secrets = secrets_in(&record.fields);
        self.module().view().serving.iter().for_each(|instance| instance.mask.learn(&secrets));
    }

    fn masked(&self, text: String) -> String {
        let view = self.module().view();
        view.serving.iter().fold(text, |text, instance| instance.mask.text(&text).into_owned())
    }
}

impl Secrets for ModuleSlot {
    fn resolve(&self, request: ResolveSecret) -> Outcome<'_, Option<SecretRecord>> {
        Box::pin(async move {
            Ok(self.confide(Vec::new(), request).await?.inspect(|record| self.learn(record)))
        })
    }

    fn list(&self, request: ListSecrets) -> Outcome<'_, Vec<ListedSecret>> {
        Box::pin(self.confide(Vec::new(), request))
    }

    fn write_back(&self, request: WriteBack) -> Outcome<'_, WrittenBack> {
        Box::pin(async move {
            Ok(match self.confide(secrets_in(&request.fields), request).await? {
                WrittenBack::NotPersisted { record, why } => {
                    WrittenBack::NotPersisted { record, why: self.masked(why) }
                }
                other => other,
            })
        })
    }

    fn lock(&self, request: LockSecret) -> Outcome<'_, Option<SecretLock>> {
        Box::pin(self.confide(Vec::new(), request))
    }

    fn unlock(&self, request: UnlockSecret) -> Outcome<'_, ()> {
        Box::pin(self.confide(Vec::new(), request))
    }

    fn create(&self, request: CreateSecret) -> Outcome<'_, Option<ReadOnly>> {
        Box::pin(self.change(secrets_in(&request.0.fields), request))
    }

    fn replace(&self, request: ReplaceSecret) -> Outcome<'_, Option<ReadOnly>> {
        Box::pin(self.change(secrets_in(&request.0.fields), request))
    }

    fn delete(&self, request: DeleteSecret) -> Outcome<'_, Option<ReadOnly>> {
        Box::pin(self.change(Vec::new(), request))
    }

    fn assert_writable(&self, request: AssertWritable) -> Outcome<'_, Option<ReadOnly>> {
        Box::pin(self.change(Vec::new(), request))
    }
}
