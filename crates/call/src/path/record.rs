//! A call's part in its run's recording.

use lf_base::{Mask, Secret};
use lf_protocol::{Answer, Request, signatures};
use serde_json::value::RawValue;

use super::Call;
use crate::recording::Take;

/// What a call holds that must stay out of logs and recordings, beside its module's secrets.
pub trait Redactor: Send + Sync {
    fn secrets(&self) -> Vec<Secret>;
    /// The params as they may be recorded.
    fn args(&self) -> Box<RawValue>;
    /// Its result, likewise.
    fn result(&self, result: &RawValue) -> Box<RawValue>;
}

/// A call that is being recorded. Its args are written last, when the most is known of its secrets.
pub struct Recorded {
    take: Take,
    method: String,
    args: Box<RawValue>,
}

/// Writes a call's part when its caller is done with it, answered or not.
pub struct Witness<'a> {
    pub call: &'a Call,
    pub answer: Option<bytes::Bytes>,
}

impl Call {
    pub(super) fn begin_recording(&self, request: &Request<'_>) {
        let recorder = self.path.recorder.get().filter(|_| !self.options.is_internal);
        let Some(recorder) = recorder else { return };
        let take = recorder.begin(self.options.run.as_deref(), self.module.name(), &request.method);
        let args = self
            .options
            .redactor
            .as_ref()
            .map_or_else(|| request.params.to_owned(), |it| it.args());
        let method = request.method.to_string();
        *self.recorded.lock() = take.map(|take| Box::new(Recorded { take, method, args }));
    }
}

impl Drop for Witness<'_> {
    fn drop(&mut self) {
        let Call { module, dispatch_state, recorded, options, .. } = self.call;
        let Some(recorded) = recorded.lock().take() else { return };
        let Recorded { take, method, args } = *recorded;
        let instance = dispatch_state.receipt().map(|(instance, _)| instance);
        let instance = instance.or_else(|| module.view().serving.first().cloned());
        let unstarted = || Mask::new(module.spec().install.values());
        let mask = instance.as_ref().map_or_else(unstarted, |it| it.mask.clone());
        let listed = instance.iter().flat_map(|it| &it.manifest.methods).map(String::as_str);
        let required = signatures().filter(|it| it.required).map(|it| it.name);
        let served = listed.chain(required).chain([&*method]);
        take.asked(&args, &mask, served.map(|method| format!("{}.{method}", module.name())));
        if let Some(Ok(Answer { outcome, .. })) = self.answer.as_deref().map(Answer::parse) {
            let covered =
                options.redactor.as_ref().zip(outcome.ok()).map(|(it, result)| it.result(result));
            take.answered(covered.as_deref().map_or(outcome, Ok), &mask);
        }
    }
}
