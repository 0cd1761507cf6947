//! `lf call --all`

use std::time::Duration;

use anyhow::bail;
use futures_util::TryStreamExt;
use indicatif::{HumanCount, ProgressBar, ProgressFinish, ProgressStyle};
use lf_base::json;
use lf_client::Module;
use lf_protocol::methods::{GetRelated, IterateRelated, IterateRelatedPage, Method};
use serde_json::value::RawValue;

use super::exit::Usage;
use super::ui;
use super::ui::OutputClosed;

const TICK: Duration = Duration::from_millis(100);

/// Refuses a method that has no items, before it can do anything.
pub fn check(method: &str) -> anyhow::Result<()> {
    if ![IterateRelatedPage::NAME, IterateRelated::NAME, GetRelated::NAME].contains(&method) {
        bail!(Usage(format!(
            "--all is for iterateRelatedPage, iterateRelated and getRelated; call `{method}` without it"
        )));
    }
    Ok(())
}

pub async fn print_all(module: &Module, method: &str, params: &RawValue) -> anyhow::Result<()> {
    // It draws only if stderr is a terminal, and is wiped however the walk ends.
    let style = ProgressStyle::with_template("{spinner} {human_pos} items{msg}, {elapsed}")?;
    let progress =
        ProgressBar::new_spinner().with_style(style).with_finish(ProgressFinish::AndClear);
    progress.enable_steady_tick(TICK);

    if method == GetRelated::NAME {
        let items: Vec<_> = module.call_method(method, params).await?;
        return Ok(print(&items, &progress)?);
    }
    let (mut pages, mut count) = (module.pages(params), 0);
    while let Some(items) = pages.try_next().await? {
        count += 1;
        progress.set_message(format!(" by page {}", HumanCount(count)));
        print(&items, &progress)?;
    }
    Ok(())
}

fn print(items: &[Box<RawValue>], progress: &ProgressBar) -> Result<(), OutputClosed> {
    let lines: String = items.iter().map(|item| json::compact(item) + "\n").collect();
    progress.inc(items.len() as u64);
    progress.suspend(|| ui::print_bytes(lines.as_bytes()))
}
