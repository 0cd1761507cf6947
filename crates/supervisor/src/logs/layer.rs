//! Logs `lf`'s own `tracing` events. An event with a `module` field is logged under that module.

use std::fmt::{Debug, Write};
use std::sync::Arc;

use anyhow::Context as _;
use lf_api::logs::{Level, Stream};
use tracing::field::{Field, Visit};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use super::buffer::LogBuffer;
use super::printable::printable;

/// Sends the events that `filter` (such as `info` or `lf_call=debug`) selects to `log_buffer`.
pub fn capture_tracing(log_buffer: Arc<LogBuffer>, filter: &str) -> anyhow::Result<()> {
    let filter: Targets = filter.parse().context("the log level is not one such as `info`")?;
    // The pool warns of each connection that it replaces, which is only noise after an outage.
    let filter = filter.with_target("deadpool", tracing::Level::ERROR);
    let subscriber = tracing_subscriber::registry().with(Capture(log_buffer)).with(filter);
    Ok(tracing::subscriber::set_global_default(subscriber)?)
}

struct Capture(Arc<LogBuffer>);

impl<S: tracing::Subscriber> Layer<S> for Capture {
    fn on_event(&self, event: &tracing::Event<'_>, _: Context<'_, S>) {
        let level = match *event.metadata().level() {
            tracing::Level::ERROR => Level::Error,
            tracing::Level::WARN => Level::Warn,
            tracing::Level::INFO => Level::Info,
            _ => Level::Debug,
        };
        let mut fields = Fields::default();
        event.record(&mut fields);
        for line in fields.message.lines() {
            self.0.write(fields.module.clone(), Stream::Lf, level, printable(line).into_owned());
        }
    }
}

#[derive(Default)]
struct Fields {
    module: Option<Arc<str>>,
    message: String,
}

impl Visit for Fields {
    fn record_str(&mut self, field: &Field, value: &str) {
        match field.name() {
            "module" => self.module = Some(value.into()),
            _ => self.record_debug(field, &value),
        }
    }

    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        let _ = match field.name() {
            "message" => write!(self.message, "{value:?}"),
            name => write!(self.message, " {name}={value:?}"),
        };
    }
}
