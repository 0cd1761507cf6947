//! A module's `mcp` key, which has the keys of one entry in an MCP client's `mcpServers`. It becomes
//! the configuration of `@lf/mcp-bridge`.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU32;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use http::HeaderValue;
use lf_protocol::{Address, Field, Limit, LimitScope, Origin};
use lf_yaml::{Table, Value, Variables, quoted};
use serde_json::{Value as Json, json};

use crate::bridge::Bridge;
use crate::command::CommandLine;
use crate::module_env::ModuleEnv;
use crate::plain_keys;
use crate::scalars::{ca_file, header_name, number, positive_duration};
use crate::supervision::Timeouts;

/// How a reference to one of the install's fields starts, as in `{install.token}`.
const REFERENCE: &str = "{install.";

/// The headers that the bridge sets, beside those that start with `mcp-`.
const OWN_HEADERS: [&str; 6] = [
    "accept-encoding",
    "content-length",
    "content-type",
    "host",
    "last-event-id",
    "transfer-encoding",
];

/// Keys of other clients' files, and what takes their place.
const FOREIGN_KEYS: [(&str, &str); 10] = [
    ("alwaysAllow", "remove it; a scoped token says who may call the module"),
    ("autoApprove", "remove it; a scoped token says who may call the module"),
    ("disabled", "remove it; `lf stop` stops a module"),
    ("envFile", "put the variables in the .env beside lf.yaml, and name them under `env`"),
    ("httpUrl", "write `url`"),
    ("mcpServers", "a module is one server, so put that server's keys right under `mcp`"),
    ("servers", "a module is one server, so put that server's keys right under `mcp`"),
    ("serverUrl", "write `url`"),
    ("timeout", "write `callTimeout`, beside `mcp`"),
    ("transport", "remove it; `command` or `url` says how the server is reached"),
];

/// What the rest of the module's file says.
pub(crate) struct Module<'a> {
    pub name: &'a str,
    pub variables: &'a Variables<'a>,
    pub state_dir: &'a Path,
    pub timeouts: Timeouts,
    pub is_sandboxed: bool,
}

/// Adds the server's plain variables to `env`, which the server inherits from the bridge.
pub(crate) fn read(value: &Value<'_>, env: &mut ModuleEnv, module: &Module<'_>) -> Option<Bridge> {
    let Module { name, variables, state_dir, timeouts, is_sandboxed } = *module;
    let mut table = value.table()?;
    let [command, args, own_env, cwd] =
        ["command", "args", "env", "cwd"].map(|key| table.take(key));
    let [url, headers, ca] = ["url", "headers", "ca"].map(|key| table.take(key));
    table.parse("type", |text| check_type(text, url.is_some()));
    let limits = table.take("limits").map(|list| list.items()).unwrap_or_default();
    let limits = Vec::from_iter(limits.iter().filter_map(|item| item.with_table(limit)));
    table.finish_advising(&FOREIGN_KEYS);

    let mut fields = Fields::default();
    let (server, transport) = match (&command, &url) {
        (Some(command), None) => {
            refuse_all(&[&headers, &ca], "url");
            if let Some(own_env) = &own_env {
                let entries = own_env.is_mapping().then(|| own_env.entries()).flatten();
                entries.iter().flatten().for_each(|(_, value)| advise_quotes(value));
                env.read_env(own_env, variables, state_dir);
            }
            let private: BTreeMap<_, _> =
                env.set.extract_if(.., |_, text| text.contains(REFERENCE)).collect();
            for text in private.values() {
                own_env.as_ref().unwrap_or(value).check(fields.note(text));
            }
            let cwd = cwd.and_then(|cwd| folder(&cwd));
            let line = match &args {
                Some(args) => CommandLine::with_args(command, args, variables),
                None => CommandLine::read(command, variables),
            };
            let mut line = line?;
            line.script_variables.retain(|name| !private.contains_key(name));
            env.pass_to_script(&line, command, variables);
            let server = [vec![line.program], line.args].concat();
            if server.iter().any(|word| word.contains(REFERENCE)) {
                args.as_ref().unwrap_or(command).refuse(
                    "every user of the machine can read a process's arguments; pass the install's \
                     field under `env`",
                );
            }
            let stdio = json!({ "env": private, "cwd": cwd, "sandboxed": is_sandboxed });
            (server, json!({ "stdio": stdio }))
        }
        (None, Some(url)) => {
            refuse_all(&[&args, &own_env, &cwd], "command");
            (Vec::new(), json!({ "http": http(url, headers, ca, &mut fields)? }))
        }
        (Some(_), Some(url)) => return url.check(Err("conflicts with `command`; keep only one")),
        (None, None) => return value.check(Err("add the server's `command`, or its `url`")),
    };
    let headers = transport["http"]["headers"].as_object().into_iter().flatten();
    let named =
        headers.map(|(name, value)| (&**name, value)).chain([("", &transport["http"]["url"])]);
    let plain_keys =
        plain_keys::find(named.filter_map(|(name, value)| Some((name, value.as_str()?))));
    let config = json!({
        "module": name,
        "transport": transport,
        "limits": limits,
        "startTimeout": timeouts.start,
        "callTimeout": timeouts.call,
    });
    let setting = |name| Field { name, label: None, secret: true, optional: false };
    Some(Bridge {
        module: "@lf/mcp-bridge",
        key: "mcp",
        config: config.to_string(),
        server,
        settings: fields.0.into_iter().map(setting).collect(),
        plain_keys,
    })
}

/// The install's fields that the key refers to.
#[derive(Default)]
struct Fields(BTreeSet<String>);

impl Fields {
    /// Notes the references in `text`, and returns it with a plain word in place of each.
    fn note(&mut self, text: &str) -> Result<String> {
        let mut parts = text.split(REFERENCE);
        let mut example = parts.next().unwrap_or_default().to_owned();
        for part in parts {
            let (name, rest) = part.split_once('}').unwrap_or_default();
            let is_plain = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
            ensure!(
                !name.is_empty() && name.chars().all(is_plain),
                "write `{{install.NAME}}`, where the name has letters, digits, `_` and `-`"
            );
            ensure!(
                !["module", "external", "credential", "default"].contains(&name),
                "`{name}` has another meaning in the secrets file; choose another name"
            );
            self.0.insert(name.into());
            example.extend(["x", rest]);
        }
        Ok(example)
    }
}

fn http(
    url: &Value<'_>,
    headers: Option<Value<'_>>,
    ca: Option<Value<'_>>,
    fields: &mut Fields,
) -> Option<Json> {
    let headers = headers.and_then(|headers| headers.entries()).unwrap_or_default();
    let header = |(name, value): &(&str, Value<'_>)| {
        advise_quotes(value);
        let name = name.to_ascii_lowercase();
        if OWN_HEADERS.contains(&name.as_str()) || name.starts_with("mcp-") {
            return value.check(Err("lf sets this header itself; remove it"));
        }
        value.check(header_name(&name))?;
        let text = value.text()?;
        let example = value.check(fields.note(text))?;
        value.check(HeaderValue::try_from(example).map_err(|_| "holds a control character"))?;
        Some((name, text.to_owned()))
    };
    let headers = BTreeMap::from_iter(headers.iter().filter_map(header));
    let text = url.text()?;
    let address = url.check(fields.note(text))?;
    let address = url.check(address.parse::<Address>())?;
    if matches!(&address.origin, Origin::Unix(socket) if socket.is_relative()) {
        url.refuse("give the socket's full path");
    }
    let has_secrets = !headers.is_empty() || !fields.0.is_empty();
    if has_secrets && !address.is_confidential() {
        url.refuse(
            "`headers` and the install's fields are never sent over plain HTTP beyond loopback; \
             use https://",
        );
    }
    let ca = ca.and_then(|ca| ca_file(&ca, Some(&address)));
    Some(json!({ "url": text, "headers": headers, "ca": ca.as_deref().map(Path::to_string_lossy) }))
}

fn folder(value: &Value<'_>) -> Option<String> {
    let path = value.path()?;
    let text = path.to_str().filter(|_| path.is_dir()).map(str::to_owned);
    value.check(text.ok_or_else(|| format!("there is no folder {}", path.display())))
}

fn check_type(text: &str, has_url: bool) -> Result<()> {
    match text {
        "stdio" => ensure!(!has_url, "`stdio` needs a `command` in place of `url`"),
        "http" | "streamable-http" | "streamableHttp" => ensure!(has_url, "`{text}` needs a `url`"),
        "sse" => bail!(
            "lf does not speak the old HTTP+SSE transport; give the server's Streamable HTTP \
             `url`, which usually ends in /mcp, and remove this key"
        ),
        _ => bail!("{} is no transport; write `stdio` or `http`", quoted(text)),
    }
    Ok(())
}

fn limit(table: &mut Table<'_>) -> Option<Limit> {
    let [calls, per, concurrent] = ["calls", "per", "concurrent"].map(|key| table.take(key));
    if calls.is_some() != per.is_some() || (calls.is_none() && concurrent.is_none()) {
        table.refuse("give `calls` and `per`, or `concurrent`");
    }
    let count = |value: Value<'_>| {
        NonZeroU32::new(value.parse(|text| number(text, 1, u32::MAX.into()))?.try_into().ok()?)
    };
    Some(Limit {
        scope: LimitScope::Install,
        per: per.and_then(|value| value.parse(positive_duration)),
        calls: calls.and_then(count),
        concurrent: concurrent.and_then(count),
    })
}

fn refuse_all(values: &[&Option<Value<'_>>], needed: &str) {
    for value in values.iter().copied().flatten() {
        value.refuse(format!("applies only to a server with `{needed}`; remove it"));
    }
}

/// Without quotes, YAML reads `{install.token}` as a mapping.
fn advise_quotes(value: &Value<'_>) {
    if value.is_mapping() {
        value.refuse("put the value in quotes, as in \"{install.token}\"");
    }
}
