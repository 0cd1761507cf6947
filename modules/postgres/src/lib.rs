//! `@lf/postgres-store` and `@lf/postgres-limiter`: the two slots that several hosts must share.
//!
//! Each operation, or batch of them, is one statement. Its logic is in the `.sql` files beside the
//! Rust code.
//! Times come from the database's clock, in microseconds, and reach a host only as durations.

mod batcher;
mod certificate;
mod connector;
mod database;
mod failure;
mod limiter;
mod schema;
mod store;
mod target;
mod tls;
mod verifier;

use std::sync::Arc;

use lf_kit::Module;
use lf_kit::protocol::slots::{Limiter, Store};
use lf_kit::protocol::{Field, Manifest};

use self::schema::Current;

/// The version that the store's tables are migrated to when it is opened.
pub const STORE_SCHEMA_VERSION: usize = store::TABLES.steps.len();
/// The version that the limiter's tables are migrated to when it is opened.
pub const LIMITER_SCHEMA_VERSION: usize = limiter::TABLES.steps.len();

/// A store that does nothing until it is opened.
pub fn store() -> Arc<dyn Store> {
    Arc::new(store::PostgresStore(Current::closed()))
}

/// A limiter that does nothing until it is opened.
pub fn limiter() -> Arc<dyn Limiter> {
    Arc::new(limiter::PostgresLimiter(Current::closed()))
}

/// The store as a standalone module.
pub fn store_module() -> Module {
    Module::store("postgres-store", store())
        .about("PostgreSQL store", "Keeps state in a database that several hosts share.")
        .declare(settings)
}

/// The limiter as a standalone module.
pub fn limiter_module() -> Module {
    Module::limiter("postgres-limiter", limiter())
        .about("PostgreSQL limiter", "Holds the calls of several hosts within one set of limits.")
        .declare(settings)
}

fn settings(manifest: &mut Manifest) {
    let url = Field { name: "url".into(), secret: true, ..Field::default() };
    let schema = Field { name: "schema".into(), secret: false, optional: true, ..Field::default() };
    manifest.settings = vec![url, schema];
}
