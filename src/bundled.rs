//! The modules that are linked into the binary.

use lf_config::{Bundle, Bundled, SlotFactory};
use lf_protocol::Slot;

pub const SQLITE_STORE: Bundled = Bundled::new("@lf/sqlite-store", lf_sqlite_store::module)
    .with_default_slot(SlotFactory::Store(lf_sqlite_store::store));

const POSTGRES_STORE: Bundled = Bundled {
    brings: Some(lf_store_files::NAME),
    ..Bundled::new("@lf/postgres-store", lf_postgres::store_module)
        .with_slot(SlotFactory::Store(|_| lf_postgres::store()))
};

pub const BUNDLE: Bundle = Bundle(&[
    Bundled {
        connector: Some(lf_acme_crm::CONNECTOR),
        ..Bundled::new("@lf/acme-crm", lf_acme_crm::module)
    },
    Bundled::new("@lf/echo-guard", lf_echo_guard::module)
        .with_default_slot(SlotFactory::LoopGuard(lf_echo_guard::guard_beside)),
    Bundled::new("@lf/judge", lf_judge::module).with_slot(SlotFactory::Process(Slot::Judge)),
    Bundled::new("@lf/local-files", lf_local_files::module)
        .with_default_slot(SlotFactory::Files(|folder, _| lf_local_files::files(folder))),
    Bundled::new("@lf/memory-limiter", lf_memory_limiter::module)
        .with_default_slot(SlotFactory::Limiter(lf_memory_limiter::limiter)),
    Bundled::new("@lf/models", lf_models::module).with_slot(SlotFactory::Process(Slot::Models)),
    SQLITE_STORE,
    Bundled {
        shares_install_with: Some(POSTGRES_STORE.name),
        ..Bundled::new("@lf/postgres-limiter", lf_postgres::limiter_module)
            .with_slot(SlotFactory::Limiter(|_| lf_postgres::limiter()))
    },
    POSTGRES_STORE,
    Bundled::new("@lf/s3-files", lf_s3_files::module).with_slot(SlotFactory::Process(Slot::Files)),
    Bundled::new(lf_store_files::NAME, lf_store_files::module)
        .with_slot(SlotFactory::Files(|_, store| lf_store_files::files(store))),
    Bundled::new("@lf/tesseract", lf_tesseract::module).with_slot(SlotFactory::Process(Slot::Ocr)),
    Bundled::new("@lf/text", lf_text::module),
]);
