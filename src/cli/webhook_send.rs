//! `lf webhooks send`

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use lf_base::{json, size};
use lf_client::{Client, WebhookDeliveryState, WebhookSend, WebhookSent};
use lf_features::webhooks::MAX_BODY;
use serde::de::IgnoredAny;

use super::exit::Usage;
use super::{receipts, ui};

#[derive(clap::Args)]
pub struct Args {
    /// The module's name
    module: String,
    /// The file that holds the body, which is sent byte for byte; `-` reads stdin
    file: PathBuf,
    /// A header to send. It replaces the signature, delivery id or content type that lf would add
    #[arg(long = "header", short = 'H', value_name = "NAME: VALUE", value_parser = header)]
    headers: Vec<(String, String)>,
    /// The query of the URL, percent-encoded
    #[arg(long)]
    query: Option<String>,
    /// Send to the webhook that serves this listen, if the module has several
    #[arg(long, value_name = "NAME")]
    listen: Option<String>,
    /// Send to the webhook of this entry, as `lf status` gives it
    #[arg(long, conflicts_with = "listen")]
    entry: Option<String>,
    /// For a module that verifies for itself: sign with this scheme, such as hmac_sha256_hex
    #[arg(long)]
    scheme: Option<String>,
    /// Put the signature in this header, in place of the usual one
    #[arg(long, value_name = "NAME")]
    signature_header: Option<String>,
    /// For a module that verifies for itself: pass `replayed: true`, so that it skips its check
    #[arg(long)]
    verified: bool,
}

pub async fn run(client: &Client, args: Args, as_json: bool) -> anyhow::Result<()> {
    let (module, body, mut send) = (&args.module, read(&args.file)?, WebhookSend::default());
    for (name, value) in args.headers {
        if send.headers.insert(name.clone(), value).is_some() {
            return Err(Usage(format!("the header `{name}` is given twice")).into());
        }
    }
    if !["content-type", "content-encoding"].iter().any(|name| send.headers.contains_key(*name))
        && let Err(error) = serde_json::from_slice::<IgnoredAny>(json::without_bom(&body))
    {
        ui::warn(format_args!(
            "the body is not JSON ({error}), so the module gets it as one text; if it is meant to \
             be something else, add -H 'content-type: …'"
        ));
    }
    (send.body, send.query) = (BASE64_STANDARD.encode(body), args.query);
    (send.entry, send.listen, send.verified) = (args.entry, args.listen, args.verified);
    (send.scheme, send.signature_header) = (args.scheme, args.signature_header);
    let webhooks = client.webhooks();
    let (sent, new) = receipts::during(client, module, webhooks.send(module, &send)).await?;
    let outcome = report(module, &sent, new.is_empty());
    receipts::print_new(&sent, &new, as_json)?;
    outcome
}

/// Says what became of the delivery. Fails if it was refused, or its module could not read it.
fn report(module: &str, sent: &WebhookSent, has_no_receipts: bool) -> anyhow::Result<()> {
    let hook = format!("{module}/{}", sent.entry);
    if let Some(reply) = &sent.reply {
        let answer = format!("{} {}", reply.status, reply.body);
        ui::note(format_args!("the provider would get {}", answer.trim_end()));
    }
    if sent.duplicate {
        ui::note(format_args!(
            "{hook} has had a delivery with this id, so this one is a duplicate"
        ));
        return Ok(());
    }
    let Some(delivery) = &sent.delivery else {
        ui::done("Sent", format_args!("a request to {hook}, which kept nothing of it"));
        return Ok(());
    };
    let id = &delivery.id;
    match (delivery.state, &delivery.error) {
        (WebhookDeliveryState::Refused, Some(why)) => bail!("{hook} refused the delivery: {why}"),
        (WebhookDeliveryState::Done, _) => {
            let found = delivery.events.unwrap_or_default();
            let events = ui::count(found, "event");
            ui::done("Delivered", format_args!("{id} to {hook}, which read {events} from it"));
            if found > 0 && has_no_receipts {
                receipts::note_none(module);
            }
        }
        (_, Some(why)) => bail!(
            "{hook} could not read the delivery: {why}\nIt is kept, and is read again when the \
             module restarts or with `lf webhooks replay {id}`"
        ),
        (_, None) => {
            ui::done("Queued", format_args!("{id} for {hook}, which has not read it yet"));
            ui::note(format_args!("see `lf status` and `lf webhooks show {id}`"));
        }
    }
    Ok(())
}

fn read(file: &Path) -> anyhow::Result<Vec<u8>> {
    let unreadable = |error| Usage(format!("cannot read {}: {error}", file.display()));
    let source: Box<dyn Read> = match file.to_str() {
        Some("-") => Box::new(io::stdin()),
        _ => Box::new(File::open(file).map_err(unreadable)?),
    };
    let (mut body, limit) = (Vec::new(), MAX_BODY as u64);
    source.take(limit + 1).read_to_end(&mut body).map_err(unreadable)?;
    if body.len() > MAX_BODY {
        let limit = size::display(limit);
        return Err(
            Usage(format!("the body is over {limit}, the most that a webhook takes")).into()
        );
    }
    Ok(body)
}

fn header(text: &str) -> anyhow::Result<(String, String)> {
    let (name, value) = text.split_once(':').context("write it as in 'x-github-event: push'")?;
    Ok((name.trim().to_ascii_lowercase(), value.trim().to_owned()))
}
