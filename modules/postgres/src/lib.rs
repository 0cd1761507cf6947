//! `@lf/postgres-store` and `@lf/postgres-limiter`: the two slots that several hosts must share.
//!
//! Each operation is one statement, whose logic is a function in the `.sql` file beside its Rust.
//! All times are the database's own, in microseconds, and cross to a host only as spans.

mod database;
mod failure;
mod limiter;
mod migrate;
mod store;
mod target;
mod tls;

use std::sync::Arc;

use lf_kit::Module;
use lf_kit::protocol::slots::{Limiter, Store};
use lf_kit::protocol::{Field, Manifest};

/// The version that the store's tables are migrated to when it is opened.
pub const STORE_SCHEMA_VERSION: usize = store::TABLES.steps.len();
/// The same for the limiter's.
pub const LIMITER_SCHEMA_VERSION: usize = limiter::TABLES.steps.len();

/// A store that does nothing until it is opened.
pub fn store() -> Arc<dyn Store> {
    Arc::<store::PostgresStore>::default()
}

/// A limiter that does nothing until it is opened.
pub fn limiter() -> Arc<dyn Limiter> {
    Arc::<limiter::PostgresLimiter>::default()
}

/// The store as a module of its own.
pub fn store_module() -> Module {
    Module::store("postgres-store", store())
        .about("PostgreSQL store", "Keeps state in a database that several hosts share.")
        .declare(settings)
}

/// The limiter as a module of its own.
pub fn limiter_module() -> Module {
    Module::limiter("postgres-limiter", limiter())
        .about("PostgreSQL limiter", "Holds the calls of several hosts within one set of limits.")
        .declare(settings)
}

fn settings(manifest: &mut Manifest) {
    let field = |name: &str, secret| Field {
        name: name.into(),
        secret,
        optional: !secret,
        ..Field::default()
    };
    manifest.settings = vec![field("url", true), field("schema", false)];
}

/// A span as the database takes it. One longer than a century counts as a century.
fn micros(ms: u64) -> i64 {
    const CENTURY_MS: u64 = 100 * 365 * 86_400_000;
    ms.min(CENTURY_MS).cast_signed() * 1000
}
