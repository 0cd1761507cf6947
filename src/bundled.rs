//! The modules that are linked into the binary.

use crate::suggest;

/// A module that ships with `lf`.
#[derive(Debug)]
pub struct Bundled {
    /// What `module:` and `lf serve-module` call it.
    pub name: &'static str,
    pub module: fn() -> lf_kit::Module,
}

/// Every bundled module, by name.
pub const ALL: &[Bundled] = &[
    Bundled { name: "@lf/acme-crm", module: lf_acme_crm::module },
    Bundled { name: "@lf/text", module: lf_text::module },
];

/// The bundled module of that name. The error suggests the nearest, or lists them.
pub fn find(name: &str) -> Result<&'static Bundled, String> {
    ALL.iter().find(|bundled| bundled.name == name).ok_or_else(|| {
        let names: Vec<_> = ALL.iter().map(|bundled| bundled.name).collect();
        let scoped = format!("@lf/{}", name.trim_start_matches("@lf/"));
        format!("no bundled module has that name; {}", suggest::hint(&scoped, &names))
    })
}
