//! `lf kv`

use anyhow::bail;
use lf_base::json;
use lf_client::{Client, Module};
use lf_protocol::slots::{KvAnswer, KvOp};

use super::project::{Need, ProjectArg};
use super::{json_arg, ui};

/// Read and write the state that a module keeps in `ctx.kv`
///
/// Values are JSON, so text needs its double quotes. Works with no host running.
#[derive(clap::Args)]
#[command(after_help = r#"Examples:
  lf kv set acme_crm greeting '"hello"'
  lf kv list acme_crm"#)]
pub struct Args {
    #[command(subcommand)]
    operation: Operation,
    /// Print the answer as the HTTP route gives it
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Operation {
    /// Print a key's value; status 1 if it is unset
    #[command(after_help = "Example:\n  lf kv get acme_crm cursor")]
    Get(Key),
    /// Write a value
    #[command(after_help = "Example:\n  lf kv set acme_crm cursor '{\"page\": 2}'")]
    Set(Entry),
    /// Remove a key
    #[command(after_help = "Example:\n  lf kv delete acme_crm cursor")]
    Delete(Key),
    /// Print `{key, value}` for each key, a line each, in order
    #[command(after_help = "Example:\n  lf kv list acme_crm company/")]
    List {
        /// The module's name
        module: String,
        /// Only keys that start with this
        #[arg(default_value = "", hide_default_value = true)]
        prefix: String,
    },
    /// Write a value only if the key still holds what is expected; status 1 if it does not
    #[command(after_help = "Example:\n  lf kv cas acme_crm count 2 --expected 1")]
    Cas {
        #[command(flatten)]
        entry: Entry,
        /// The JSON that the key must hold [default: the key must be unset]
        #[arg(long, allow_negative_numbers = true, value_name = "JSON")]
        expected: Option<String>,
    },
}

#[derive(clap::Args)]
struct Key {
    /// The module's name
    module: String,
    /// The key
    key: String,
}

#[derive(clap::Args)]
struct Entry {
    #[command(flatten)]
    at: Key,
    /// The value as JSON, or `-` to read it from stdin
    #[arg(allow_negative_numbers = true)]
    value: String,
}

pub async fn run(project: &ProjectArg, Args { operation, json }: Args) -> anyhow::Result<()> {
    let value = |text: &str| json_arg::read("the value", text);
    let (module, op) = match operation {
        Operation::Get(Key { module, key }) => (module, KvOp::Get { key }),
        Operation::Delete(Key { module, key }) => (module, KvOp::Delete { key }),
        Operation::List { module, prefix } => {
            (module, KvOp::List { prefix, after: None, limit: None })
        }
        Operation::Set(Entry { at, value: text }) => {
            (at.module, KvOp::Set { key: at.key, value: value(&text)? })
        }
        Operation::Cas { entry: Entry { at, value: text }, expected } => {
            let expected = json_arg::read_optional("--expected", expected.as_deref())?;
            (at.module, KvOp::CompareAndSet { key: at.key, expected, value: value(&text)? })
        }
    };
    let work = async |client: &Client| perform(&client.module(&module), op, json).await;
    project.with_host(Need::Store, work).await
}

async fn perform(module: &Module, mut op: KvOp, as_json: bool) -> anyhow::Result<()> {
    loop {
        let answer = module.kv(&op).await?;
        match &answer {
            _ if as_json => ui::print_json(&answer)?,
            KvAnswer::Got(Some(value)) => ui::print_json(value)?,
            KvAnswer::Listed { entries, .. } => {
                let lines = entries.iter().map(|entry| json::compact(&json::raw(entry)) + "\n");
                ui::print_bytes(lines.collect::<String>().as_bytes())?;
            }
            KvAnswer::Deleted(false) => ui::note("the key was not set"),
            _ => {}
        }
        match (answer, &mut op) {
            (KvAnswer::Listed { next: next @ Some(_), .. }, KvOp::List { after, .. }) => {
                *after = next
            }
            (KvAnswer::Got(None), KvOp::Get { key }) => bail!("`{key}` is not set"),
            (KvAnswer::Compared { wrote: false }, KvOp::CompareAndSet { key, .. }) => {
                bail!("`{key}` does not hold what was expected, so nothing was written")
            }
            _ => return Ok(()),
        }
    }
}
