//! The line that a failed call leaves in the log.

use std::fmt::Display;

use lf_base::Mask;
use lf_protocol::CallError;
use lf_supervisor::logs::LimitedLog;

use crate::modules::Module;

const FAILED_CALLS: LimitedLog = LimitedLog { topic: "failed calls", max_alike: 10 };
const MAX_NAME_CHARS: usize = 80;
const MAX_MESSAGE_CHARS: usize = 300;

/// Logs that a call of `method` failed, unless the module has had its share of such lines.
/// `call` is the call's id, if it is in the history.
pub fn log_failure(module: &Module, method: &str, error: &CallError, call: Option<&dyn Display>) {
    let kind = format!("{:.MAX_NAME_CHARS$} {:.MAX_NAME_CHARS$}", method, error.code);
    FAILED_CALLS.warn(Some(module.name()), &kind, || {
        let mask = module.view().serving.first().map(|instance| instance.mask.clone());
        let mask = mask.unwrap_or_else(|| Mask::new(module.spec().install.values()));
        // Masking comes first, since a secret that has been cut or escaped cannot be found.
        let [method, code] =
            [method, error.code.as_str()].map(|name| one_line(&mask.text(name), MAX_NAME_CHARS));
        let message = one_line(&mask.text(&error.message), MAX_MESSAGE_CHARS);
        let call = call.map(|id| format!(" ({id})")).unwrap_or_default();
        format!("`{method}` failed with `{code}`: {message}{call}")
    });
}

/// The start of `text`, with escapes for whatever could end the line, or reorder or restyle it.
fn one_line(text: &str, max_chars: usize) -> String {
    let mut line = String::new();
    for (count, character) in text.chars().enumerate() {
        let is_layout = matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if count == max_chars {
            return line + "…";
        } else if character.is_control() || is_layout {
            line.extend(character.escape_default());
        } else {
            line.push(character);
        }
    }
    line
}
