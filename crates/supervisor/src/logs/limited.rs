//! Warnings that outsiders can cause at any rate, and that must not flood the log.

use std::collections::BTreeMap;
use std::time::Duration;

use parking_lot::Mutex;

const WINDOW: Duration = Duration::from_secs(5);
/// Bounds a module's lines on one topic in a window, whatever their kinds.
const MAX_LINES: usize = 30;

/// A topic, and the module that it is about.
type Source = (&'static str, Option<String>);

/// The windows that are open. Each has a task that closes it.
static WINDOWS: Mutex<BTreeMap<Source, Window>> = Mutex::new(BTreeMap::new());

#[derive(Default)]
struct Window {
    /// The kind of each line that has been logged.
    logged: Vec<String>,
    left_out: u64,
}

/// One topic of warnings. Each module has an allowance of its own, so none can hide another's.
pub struct LimitedLog {
    /// Completes "left out 7 more lines about".
    pub topic: &'static str,
    /// Bounds the lines of one kind in a window, so that a frequent kind does not hide a rare one.
    pub max_alike: usize,
}

impl LimitedLog {
    /// Logs `line`, or counts it. The count is logged when the window closes.
    pub fn warn(&self, module: Option<&str>, kind: &str, line: impl FnOnce() -> String) {
        let source = (self.topic, module.map(str::to_owned));
        let mut windows = WINDOWS.lock();
        let window = windows.entry(source).or_insert_with_key(|source| {
            tokio::spawn(close_window(source.clone()));
            Window::default()
        });
        let alike = window.logged.iter().filter(|logged| *logged == kind).count();
        if alike >= self.max_alike || window.logged.len() >= MAX_LINES {
            window.left_out += 1;
            return;
        }
        window.logged.push(kind.into());
        drop(windows);
        tracing::warn!(module, "{}", line());
    }
}

async fn close_window(source: Source) {
    tokio::time::sleep(WINDOW).await;
    let left_out = WINDOWS.lock().remove(&source).map_or(0, |window| window.left_out);
    if left_out > 0 {
        let (topic, module) = (source.0, source.1.as_deref());
        let (lines, seconds) = (if left_out == 1 { "line" } else { "lines" }, WINDOW.as_secs());
        tracing::warn!(module, "left out {left_out} more {lines} about {topic} in {seconds}s");
    }
}
