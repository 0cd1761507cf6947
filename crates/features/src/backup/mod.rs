//! Backups of a whole project, exports of its store, and changes of its encryption key.
//!
//! `create` writes a `selection` of a project's files in a backup's `format`, which `encryption` may
//! wrap. `restore` unpacks and checks all of a backup before its `placement` changes anything.
//! Both copy the [`store`] as an export. `sealed` finds what is encrypted in a store, for them and
//! for the key's `rotation`.

mod create;
mod encryption;
mod failure;
mod format;
mod kept_files;
mod owner;
mod placement;
mod restore;
mod rotation;
mod sealed;
mod selection;
pub mod store;
mod tree;
mod working_files;

pub use create::Snapshot;
pub use format::{Summary, VERSION};
pub use owner::AsOwner;
pub use restore::Restore;
pub use rotation::{Rotated, Rotation};
pub use selection::Options;
pub use working_files::refuse_unfinished_restore;
