//! Works out how many of the host's file descriptors are left for its sockets.

use std::sync::LazyLock;

use lf_config::{Project, SlotBackend, Source};
use lf_protocol::Slot;
use nix::sys::resource::{Resource, getrlimit};

/// A module's stdin, stdout and stderr.
const PER_PROCESS: usize = 3;
/// The pools of a store and a limiter that are in a database.
const FOR_DATABASE: usize = 18;
/// For listeners, files, and processes that are starting or being replaced.
const MIN_SPARE: usize = 24;

/// Those of the runtime, the store's file and whatever was inherited, before any module starts.
static OPEN_AT_START: LazyLock<usize> =
    LazyLock::new(|| std::fs::read_dir("/dev/fd").map_or(MIN_SPARE, Iterator::count));

/// Sets aside descriptors for every module of `project`, running or not, and gives sockets the rest.
pub fn divide(project: &Project) {
    let limit = getrlimit(Resource::RLIMIT_NOFILE).map_or(1024, |(soft, _)| soft);
    let limit = usize::try_from(limit).unwrap_or(usize::MAX);
    let processes = project.modules.iter().filter(|spec| matches!(spec.source, Source::Local(_)));
    // Of the bundled stores and limiters, only those in a database have settings.
    let has_database = [Slot::Store, Slot::Limiter].iter().any(|slot| {
        matches!(project.core.get(slot), Some(SlotBackend::Bundled { settings, .. }) if !settings.is_empty())
    });
    let set_aside = *OPEN_AT_START
        + processes.count() * PER_PROCESS
        + usize::from(has_database) * FOR_DATABASE
        + MIN_SPARE.max(limit / 16);
    lf_http::descriptors::set_room(limit.saturating_sub(set_aside));
}
