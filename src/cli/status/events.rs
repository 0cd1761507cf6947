//! The part of `lf status` about listens, webhooks and schedules.

use lf_api::status::Status;
use lf_supervisor::logs::plain;

use crate::cli::ui;
use crate::cli::ui::{BAD, OutputClosed, word};

pub fn print(Status { listens, webhooks, schedules, .. }: &Status) -> Result<(), OutputClosed> {
    if !listens.is_empty() {
        let rows = listens.iter().map(|it| {
            let module = it.module.clone().unwrap_or_default();
            [
                it.name.clone(),
                module,
                word(&it.delivery),
                it.pending.to_string(),
                it.dead.to_string(),
            ]
        });
        let header = ["LISTEN", "MODULE", "DELIVERY", "PENDING", "DEAD"];
        ui::print(format_args!("\n{}", ui::table(header, rows)))?;
    }
    if !webhooks.is_empty() {
        let rows = (webhooks.iter())
            .map(|it| [it.module.clone(), it.entry.clone(), word(&it.state), it.url.clone()]);
        ui::print(format_args!("\n{}", ui::table(["WEBHOOK", "ENTRY", "STATE", "URL"], rows)))?;
    }
    let listens = listens.iter().map(|it| (format!("listen {}", it.name), &it.error));
    let webhooks =
        webhooks.iter().map(|it| (format!("webhook {}/{}", it.module, it.entry), &it.error));
    let schedules =
        (schedules.iter()).map(|it| (format!("{} {}/{}", it.kind, it.module, it.name), &it.error));
    for (what, error) in listens.chain(webhooks).chain(schedules) {
        if let Some(error) = error {
            ui::print(format_args!("\n{BAD}{}{BAD:#} {}", ui::cell(&what), plain(error)))?;
        }
    }
    Ok(())
}
