//! The recording step: adds a call to its run's recording.

use lf_base::Mask;
use lf_protocol::{CallError, Request, signatures};
use parking_lot::Mutex;
use serde_json::value::RawValue;

use super::options::Options;
use crate::dispatch::DispatchState;
use crate::modules::Module;
use crate::recording::{RecordedCall, Recorder};

/// Empty unless the call is being recorded.
#[derive(Default)]
pub struct CallRecorder(Mutex<Option<Box<Unfinished>>>);

/// The args are written when the call ends, because by then all of its secrets are known.
struct Unfinished {
    entry: RecordedCall,
    method: String,
    args: Box<RawValue>,
}

impl CallRecorder {
    pub fn begin(
        &self,
        recorder: &Recorder,
        module: &str,
        options: &Options,
        request: &Request<'_>,
    ) {
        let Some(entry) = recorder.begin(options.run.as_deref(), module, &request.method) else {
            return;
        };
        let args = match &options.redactor {
            Some(redactor) => redactor.args(),
            None => request.params.to_owned(),
        };
        let method = request.method.to_string();
        *self.0.lock() = Some(Box::new(Unfinished { entry, method, args }));
    }

    pub fn has_begun(&self) -> bool {
        self.0.lock().is_some()
    }

    /// `outcome` is what the caller was given, or `None` if the caller left first.
    pub fn finish(
        &self,
        module: &Module,
        options: &Options,
        dispatch_state: &DispatchState,
        outcome: Option<Result<Box<RawValue>, CallError>>,
    ) {
        let Some(unfinished) = self.0.lock().take() else { return };
        let Unfinished { entry, method, args } = *unfinished;
        let instance = dispatch_state.sent_to().map(|(instance, _)| instance);
        let instance = instance.or_else(|| module.view().serving.first().cloned());
        let mask = match &instance {
            Some(instance) => instance.mask.clone(),
            None => Mask::new(module.spec().install.values()),
        };
        let listed = instance.iter().flat_map(|instance| &instance.manifest.methods);
        let required = signatures().filter(|method| method.required).map(|method| method.name);
        let served = listed.map(String::as_str).chain(required).chain([&*method]);
        entry.set_args(args, &mask, served.map(|method| format!("{}.{method}", module.name())));
        match (outcome, &options.redactor) {
            (Some(Ok(result)), Some(redactor)) => entry.set_result(redactor.result(&result), &mask),
            (Some(Ok(result)), None) => entry.set_result(result, &mask),
            (Some(Err(error)), _) => entry.set_error(error, &mask),
            (None, _) => {}
        }
    }
}
