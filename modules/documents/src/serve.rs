//! Serves a [`Files`] that depends on the request, as on its settings.

use std::sync::Arc;

use lf_kit::protocol::Slot;
use lf_kit::protocol::methods::Method;
use lf_kit::protocol::slots::{Files, Outcome};
use lf_kit::{Ctx, Module, Result};

type Finder = Arc<dyn Fn(&Ctx) -> Result<Arc<dyn Files>> + Send + Sync>;

/// A module that has every method of the slot, and answers each from what `find` returns.
pub fn module(
    name: &str,
    find: impl Fn(&Ctx) -> Result<Arc<dyn Files>> + Send + Sync + 'static,
) -> Module {
    Routes { module: Module::core(name, Slot::Files), find: Arc::new(find) }
        .on(Files::put)
        .on(Files::owns)
        .on(Files::open)
        .on(Files::read_range)
        .on(Files::list_files)
        .on(Files::delete_file)
        .on(Files::begin_draft)
        .on(Files::write_draft)
        .on(Files::finish_drafts)
        .on(Files::sweep_drafts)
        .module
}

type Handler<M> = for<'a> fn(&'a (dyn Files + 'static), M) -> Outcome<'a, <M as Method>::Output>;

struct Routes {
    module: Module,
    find: Finder,
}

impl Routes {
    fn on<M: Method + Send + 'static>(self, handler: Handler<M>) -> Self {
        let find = Arc::clone(&self.find);
        let module = self.module.on(move |ctx, params: M| {
            let files = find(&ctx);
            async move {
                let files = files?;
                Ok(handler(&*files, params).await?)
            }
        });
        Self { module, find: self.find }
    }
}
