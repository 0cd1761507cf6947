//! The `OTEL_*` variables, as OpenTelemetry's specification defines them.
//!
//! As it asks, a bad value that has a harmless default is pointed out and ignored. A value that
//! would send spans to the wrong place, or nowhere, is refused.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use http::{HeaderMap, HeaderName, HeaderValue};
use lf_discovery::Environment;
use lf_protocol::{Address, Origin};
use lf_trace::{Batching, Sampling, Settings};
use lf_yaml::{Problem, Report, quoted};
use percent_encoding::percent_decode_str;

const DEFAULT_ENDPOINT: &str = "http://localhost:4318";
const BASE_ENDPOINT: &str = "OTEL_EXPORTER_OTLP_ENDPOINT";

pub(crate) struct OtelVariables<'a> {
    pub env: &'a Environment,
    pub root: &'a Path,
    pub report: &'a Report,
    pub is_network_trusted: bool,
}

impl OtelVariables<'_> {
    /// `None` if tracing is off, or if there is a problem.
    pub fn read(&self) -> Option<Settings> {
        if !self.is_enabled() {
            return None;
        }
        self.require(&self.otlp("PROTOCOL"), check_protocol);
        for name in ["CLIENT_CERTIFICATE", "CLIENT_KEY"].map(|name| self.otlp(name)) {
            self.require::<()>(&name, |_| {
                bail!("lf sends no client certificate; export through a collector that does")
            });
        }
        let uses_gzip = self.require(&self.otlp("COMPRESSION"), is_gzip).unwrap_or(false);
        let certificate = self.require(&self.otlp("CERTIFICATE"), |path| self.certificate(path));
        let endpoint = self.endpoint();
        let is_exposed =
            !self.is_network_trusted && endpoint.as_ref().is_some_and(|to| !to.is_confidential());
        let headers = self.require(&self.otlp("HEADERS"), |text| headers(text, is_exposed));
        let timeout = self.count(&self.otlp("TIMEOUT"), 10_000);
        Some(Settings {
            headers: headers.unwrap_or_default(),
            certificate,
            uses_gzip,
            timeout: Duration::from_millis(timeout as u64),
            resource: self.resource(),
            sampling: self.sampling(),
            batching: self.batching(),
            endpoint: endpoint?,
        })
    }

    fn is_enabled(&self) -> bool {
        let flag = |text: &str| text.to_lowercase().parse().ok().context("write `true` or `false`");
        if self.lenient("OTEL_SDK_DISABLED", flag) == Some(true) {
            return false;
        }
        let has_endpoint = self.text(&self.otlp("ENDPOINT")).is_some();
        let Some(list) = self.text("OTEL_TRACES_EXPORTER") else { return has_endpoint };
        let has = |name| list.split(',').any(|item| item.trim().eq_ignore_ascii_case(name));
        if !has("otlp") && !has("none") {
            self.notice("OTEL_TRACES_EXPORTER", "lf exports no traces, since it has only `otlp`");
        }
        has("otlp")
    }

    /// The endpoint for traces is used as it is. The one for all signals is a base.
    fn endpoint(&self) -> Option<Address> {
        let name = self.otlp("ENDPOINT");
        let text = self.text(&name).unwrap_or(DEFAULT_ENDPOINT.into());
        let address = endpoint(&text, name == BASE_ENDPOINT);
        address.map_err(|error| self.refuse(&name, error)).ok()
    }

    fn certificate(&self, path: &str) -> Result<PathBuf> {
        let path = self.root.join(path);
        lf_http::tls::client(Some(&path)).map(|_| path)
    }

    fn resource(&self) -> BTreeMap<String, String> {
        let own = [("service.name", "lf"), ("service.version", env!("CARGO_PKG_VERSION"))];
        let mut resource = BTreeMap::from(own.map(|(key, value)| (key.into(), value.into())));
        resource.extend(self.lenient("OTEL_RESOURCE_ATTRIBUTES", pairs).unwrap_or_default());
        resource.extend(self.text("OTEL_SERVICE_NAME").map(|name| ("service.name".into(), name)));
        resource
    }

    fn sampling(&self) -> Sampling {
        let ratio = |text: &str| {
            let ratio = text.parse().ok().filter(|ratio| (0.0..=1.0).contains(ratio));
            ratio.context("write a number from 0 to 1")
        };
        let named = self.lenient("OTEL_TRACES_SAMPLER", |name| {
            let name = name.to_lowercase();
            let root = name.strip_prefix("parentbased_");
            let ratio = match root.unwrap_or(&name) {
                "always_on" => 1.0,
                "always_off" => 0.0,
                "traceidratio" => self.lenient("OTEL_TRACES_SAMPLER_ARG", ratio).unwrap_or(1.0),
                _ => bail!("write `always_on`, `always_off` or `traceidratio`, with or without `parentbased_` before it"),
            };
            Ok(Sampling { ratio, follows_parent: root.is_some() })
        });
        named.unwrap_or(Sampling { ratio: 1.0, follows_parent: true })
    }

    fn batching(&self) -> Batching {
        let millis =
            |text: &str| text.parse::<u32>().ok().context("write a number of milliseconds");
        let delay = self.lenient("OTEL_BSP_SCHEDULE_DELAY", millis).unwrap_or(5000);
        let max_queue = self.count("OTEL_BSP_MAX_QUEUE_SIZE", 2048);
        let max_batch = self.count("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", 512).min(max_queue);
        Batching { delay: Duration::from_millis(delay.into()), max_batch, max_queue }
    }

    fn count(&self, name: &str, default: usize) -> usize {
        let count =
            |text: &str| text.parse::<NonZeroU32>().ok().context("write a whole number above 0");
        self.lenient(name, count).map_or(default, |count| count.get() as usize)
    }

    /// The variable that gives an option of the exporter: the one for traces, if that is set.
    fn otlp(&self, option: &str) -> String {
        let own = Some(format!("OTEL_EXPORTER_OTLP_TRACES_{option}"));
        own.filter(|name| self.text(name).is_some())
            .unwrap_or(format!("OTEL_EXPORTER_OTLP_{option}"))
    }

    /// An empty variable is unset.
    fn text(&self, name: &str) -> Option<String> {
        Some(self.env.vars.get(name)?.to_string_lossy().trim().to_owned())
            .filter(|text| !text.is_empty())
    }

    fn require<T>(&self, name: &str, parse: impl Fn(&str) -> Result<T>) -> Option<T> {
        parse(&self.text(name)?).map_err(|error| self.refuse(name, error)).ok()
    }

    fn lenient<T>(&self, name: &str, parse: impl Fn(&str) -> Result<T>) -> Option<T> {
        parse(&self.text(name)?)
            .map_err(|error| self.notice(name, format_args!("is ignored; {error}")))
            .ok()
    }

    fn refuse(&self, name: &str, error: anyhow::Error) {
        self.report.problem(Problem::at_key(self.root, name, format!("{error:#}")));
    }

    fn notice(&self, name: &str, message: impl Display) {
        self.report.notice(Problem::at_key(self.root, name, message.to_string()));
    }
}

fn check_protocol(name: &str) -> Result<()> {
    ensure!(
        name.eq_ignore_ascii_case("http/protobuf"),
        "lf cannot export by {}; set this to `http/protobuf`, and the endpoint to the receiver's \
         HTTP port, which is usually 4318",
        quoted(name)
    );
    Ok(())
}

fn is_gzip(name: &str) -> Result<bool> {
    match &*name.to_lowercase() {
        "gzip" => Ok(true),
        "none" => Ok(false),
        _ => bail!("lf cannot compress with {}; write `gzip` or `none`", quoted(name)),
    }
}

/// No error quotes the URL, which may hold a key.
fn endpoint(text: &str, is_base: bool) -> Result<Address> {
    let address =
        text.parse().ok().filter(|address: &Address| !matches!(address.origin, Origin::Unix(_)));
    let form = "write an http:// or https:// URL with no password, as in `http://localhost:4318`";
    let mut address = address.context(form)?;
    if is_base {
        let query = address.path.query().map(|query| format!("?{query}")).unwrap_or_default();
        let base = address.path.path().trim_end_matches('/');
        address.path = format!("{base}/v1/traces{query}").parse()?;
    }
    Ok(address)
}

fn headers(text: &str, is_exposed: bool) -> Result<HeaderMap> {
    ensure!(
        !is_exposed,
        "these would cross the network in the clear; give an https:// endpoint, or write \
         `trustedNetwork: true` in lf.yaml if a private network protects them"
    );
    let header = |((name, value), number): ((String, String), usize)| {
        let header = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok());
        let (name, mut value) =
            header.with_context(|| format!("entry {number} is no valid header"))?;
        value.set_sensitive(true);
        Ok((name, value))
    };
    pairs(text)?.into_iter().zip(1..).map(header).collect()
}

/// Reads `key=value,key=value`, which may be percent-encoded. No error quotes any of it.
fn pairs(text: &str) -> Result<Vec<(String, String)>> {
    let decode =
        |text: &str| Some(percent_decode_str(text.trim()).decode_utf8().ok()?.into_owned());
    let pair = |(entry, number): (&str, usize)| {
        let pair = entry.split_once('=').and_then(|(key, value)| decode(key).zip(decode(value)));
        pair.filter(|(key, _)| !key.is_empty()).with_context(|| {
            format!("entry {number} is not `key=value`; put commas between entries, and write a comma within one as `%2C`")
        })
    };
    text.split(',').zip(1..).filter(|(entry, _)| !entry.trim().is_empty()).map(pair).collect()
}
