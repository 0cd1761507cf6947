//! The async runtime that commands run on.

use anyhow::Context;
use futures_util::FutureExt;

/// Runs a command on this thread alone: a call is too little work to gain from crossing threads,
/// and the parent-death signal needs children to be spawned by a thread that lasts.
///
/// The future is boxed so that tokio's scheduler is not compiled again for each command.
pub fn block_on<T>(command: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.context("cannot start the async runtime")?;
    let outcome = runtime.block_on(command.boxed_local());
    // A name lookup that hangs must not hold up the exit.
    runtime.shutdown_background();
    outcome
}
