//! `lf call --all`

use std::time::Duration;

use anyhow::bail;
use futures_util::TryStreamExt;
use indicatif::{HumanCount, ProgressBar};
use lf_base::json;
use lf_client::Module;
use lf_protocol::methods::{GetRelated, IterateRelated, IterateRelatedPage, Method};
use serde_json::value::RawValue;

use super::exit::Usage;
use super::ui;
use super::ui::OutputClosed;

const REDRAW_INTERVAL: Duration = Duration::from_millis(100);

/// Refuses a method that returns no list of items, before that method is called.
pub fn check_method(method: &str) -> anyhow::Result<()> {
    if ![IterateRelatedPage::NAME, IterateRelated::NAME, GetRelated::NAME].contains(&method) {
        bail!(Usage(format!(
            "--all is for iterateRelatedPage, iterateRelated and getRelated; call `{method}` without it"
        )));
    }
    Ok(())
}

pub async fn print_all(module: &Module, method: &str, params: &RawValue) -> anyhow::Result<()> {
    let progress = ui::spinner("{spinner} {human_pos} items{msg}, {elapsed}")?;
    progress.enable_steady_tick(REDRAW_INTERVAL);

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
