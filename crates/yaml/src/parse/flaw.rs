//! Syntax errors, and the limit on nesting that both passes share.

pub const MAX_DEPTH: usize = 64;

/// Something wrong with the YAML itself. It never quotes a value, which may be a secret.
pub struct Flaw {
    pub line: Option<usize>,
    pub key: Option<String>,
    pub message: String,
}

pub fn too_deep() -> String {
    format!("nested more than {MAX_DEPTH} levels deep")
}

impl From<serde_yaml::Error> for Flaw {
    fn from(error: serde_yaml::Error) -> Self {
        let said = error.to_string();
        let message = if said.contains("invalid value: ") {
            // The one message of serde_yaml's that would quote the value.
            "the value does not fit its `!!` tag; remove the tag".to_owned()
        } else if said.contains("repetition limit") {
            "too large: its aliases repeat one another too many times".to_owned()
        } else if said.contains("more than one document") {
            "holds several YAML documents; remove the `---` between them".to_owned()
        } else if said.contains("cannot start any token") {
            format!("invalid YAML: {said}; indent with spaces, and quote text that starts with `@`")
        } else if said.contains("did not find expected") {
            format!(
                "invalid YAML: {said}; check the indent, and quote text that starts with `[` or `{{`"
            )
        } else {
            format!("invalid YAML: {said}")
        };
        Self { line: error.location().map(|location| location.line()), key: None, message }
    }
}
