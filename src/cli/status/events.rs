//! The part of `lf status` about listens, webhooks and schedules.

use lf_api::status::{ListenStatus, Status};
use lf_supervisor::logs::plain;

use crate::cli::ui;
use crate::cli::ui::{BAD, OutputClosed, word};

pub fn print(Status { listens, webhooks, schedules, .. }: &Status) -> Result<(), OutputClosed> {
    if !listens.is_empty() {
        let rows =
            listens.iter().map(|ListenStatus { name, module, delivery, pending, dead, .. }| {
                let module = module.clone().unwrap_or_default();
                [name.clone(), module, word(delivery), pending.to_string(), dead.to_string()]
            });
        let header = ["LISTEN", "MODULE", "DELIVERY", "PENDING", "DEAD"];
        ui::print(format_args!("\n{}", ui::table(header, rows)))?;
    }
    if !webhooks.is_empty() {
        let rows = webhooks.iter().map(|hook| {
            [hook.module.clone(), hook.entry.clone(), word(&hook.state), hook.url.clone()]
        });
        ui::print(format_args!("\n{}", ui::table(["WEBHOOK", "ENTRY", "STATE", "URL"], rows)))?;
    }
    let listens = listens.iter().map(|listen| (format!("listen {}", listen.name), &listen.error));
    let webhooks = webhooks
        .iter()
        .map(|hook| (format!("webhook {}/{}", hook.module, hook.entry), &hook.error));
    let schedules = schedules.iter().map(|schedule| {
        (format!("{} {}/{}", schedule.kind, schedule.module, schedule.name), &schedule.error)
    });
    for (what, error) in listens.chain(webhooks).chain(schedules) {
        if let Some(error) = error {
            ui::print(format_args!("\n{BAD}{}{BAD:#} {}", ui::cell(&what), plain(error)))?;
        }
    }
    Ok(())
}
