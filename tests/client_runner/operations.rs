//! Each operation of the cases, as a use of the client.

#![allow(clippy::unit_arg, reason = "every result is passed to `value`, whatever its type")]

use std::cell::RefCell;
use std::collections::HashMap;
use std::io::{self, Cursor, Read};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use futures_util::{StreamExt, TryStreamExt};
use lf_base::json::{Object, raw};
use lf_client::protocol::methods::{InvokePlugin, ReadRecord, Related};
use lf_client::{AwaitsQuery, Client, FileReader, Kv, ListenQuery, Module, Receipt, Verifier};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::sync::{Notify, oneshot};

#[derive(Default)]
pub struct Runner {
    client: RefCell<Option<Client>>,
    file: RefCell<Option<FileReader>>,
    stop: Notify,
    /// Ends the handler of a receipt, with an error or without.
    handlers: RefCell<HashMap<String, oneshot::Sender<Option<String>>>>,
}

/// An operation's arguments.
#[derive(Clone, Copy)]
struct With<'a>(&'a Value);

impl<'a> With<'a> {
    fn get<T: DeserializeOwned>(self, key: &str) -> Result<T> {
        serde_json::from_str(&self.0[key].to_string()).context(key.to_owned())
    }

    fn text(self, key: &str) -> &'a str {
        self.0[key].as_str().unwrap_or_default()
    }

    fn millis(self, key: &str) -> Option<Duration> {
        self.0[key].as_u64().map(Duration::from_millis)
    }
}

impl Runner {
    pub async fn perform(&self, operation: &str, with: &Value) -> Result<Value> {
        let with = With(with);
        match operation.split_once('.').unwrap_or((operation, "")) {
            ("connect", _) => {
                let (url, token) = (with.text("url"), with.text("token"));
                self.client.replace(Some(match with.0["ca"].as_str() {
                    Some(ca) => Client::with_ca(url, token, ca)?,
                    None => Client::new(url, token)?,
                }));
                value(())
            }
            ("discover", _) => value(Client::discover()?.module("text").catalog().await?.module),
            ("verify", _) => verify(with),
            ("kv", verb) => kv(&self.module(with)?.state(), verb, with).await,
            ("files", verb) => self.files(verb, with).await,
            ("awaits", verb) => awaits(&self.client()?, verb, with).await,
            ("listen" | "consume" | "handler", _) => self.listen(operation, with).await,
            _ if with.0.get("module").is_some() => call(&self.module(with)?, operation, with).await,
            _ => on_host(&self.client()?, operation, with).await,
        }
    }

    fn client(&self) -> Result<Client> {
        self.client.borrow().clone().context("there is no client")
    }

    fn module(&self, with: With<'_>) -> Result<Module> {
        let module = self.client()?.module(with.text("module"));
        let module = with.0["using"].as_str().into_iter().fold(module, Module::using);
        let module = with.0["run"].as_str().into_iter().fold(module, Module::run);
        Ok(with.millis("timeoutMs").into_iter().fold(module, Module::timeout))
    }

    async fn files(&self, verb: &str, with: With<'_>) -> Result<Value> {
        let (lf, name, content_type) =
            (self.client()?, with.text("name"), with.text("contentType"));
        match (verb, with.get::<Option<usize>>("repeat")?) {
            ("upload", None) => {
                value(lf.upload(name, content_type, with.text("text").to_owned()).await?)
            }
            ("upload", Some(repeat)) => {
                let end = End { fails: with.0["fail"] == true };
                let source = Cursor::new(with.text("text").repeat(repeat)).chain(end);
                value(lf.upload_from(name, content_type, with.get("size")?, source).await?)
            }
            ("open", _) => {
                let file = match with.0.get("module") {
                    Some(_) => self.module(with)?.open(&with.get("ref")?).await?,
                    None => lf.open(&with.get("ref")?).await?,
                };
                let head = json!({"contentType": file.content_type(), "size": file.length()});
                self.file.replace(Some(file));
                Ok(head)
            }
            ("read", _) => {
                let (mut file, mut bytes) = (self.file.take().context("no file is open")?, vec![]);
                while let Some(chunk) = file.chunk().await? {
                    bytes.extend_from_slice(&chunk);
                }
                Ok(json!({"size": bytes.len(), "sha256": hex::encode(Sha256::digest(&bytes))}))
            }
            ("list", _) => value(lf.files(None, 100).await?.files),
            ("delete", _) => value(lf.delete_file(&with.get("ref")?).await?),
            _ => bail!("there is no files.{verb}"),
        }
    }

    async fn listen(&self, operation: &str, with: With<'_>) -> Result<Value> {
        let listen = self.client()?.listen(with.text("listen"));
        let listen = with.millis("leaseMs").into_iter().fold(listen, lf_client::Listen::lease);
        let receipts = with.get::<Option<Vec<Receipt>>>("receipts")?.unwrap_or_default();
        match operation {
            "listen.put" => value(listen.put(&with.get("definition")?).await?),
            "listen.get" => value(listen.get().await?),
            "listen.delete" => value(listen.delete().await?),
            "listen.signingKey" => value(listen.signing_key().await?),
            "listen.claim" => value(
                listen.claim(with.get("max")?, with.millis("waitMs").unwrap_or_default()).await?,
            ),
            "listen.renew" => value(listen.renew(&receipts).await?),
            "listen.ack" => value(listen.ack(&receipts).await?),
            "listen.nack" => value(listen.nack(&receipts, with.text("error")).await?),
            "consume" => {
                let (concurrency, stop) = (with.get("concurrency")?, self.stop.notified());
                value(listen.consume(concurrency, stop, |receipt| self.handle(receipt)).await?)
            }
            "consume.stop" => {
                self.stop.notify_one();
                value(())
            }
            "handler.finish" => {
                let handler = self.handlers.borrow_mut().remove(with.text("id"));
                value(handler.context("no such handler runs")?.send(with.get("error")?).is_ok())
            }
            _ => bail!("there is no {operation}"),
        }
    }

    async fn handle(&self, receipt: Receipt) -> Result<()> {
        let (finish, finished) = oneshot::channel();
        println!("{}", json!({"handling": receipt}));
        self.handlers.borrow_mut().insert(receipt.id, finish);
        finished.await?.map_or(Ok(()), |error| Err(anyhow!(error)))
    }
}

async fn call(module: &Module, operation: &str, with: With<'_>) -> Result<Value> {
    let records = match operation {
        "call" => return Ok(module.call_method(with.text("method"), &with.0["params"]).await?),
        "plugin" => {
            let (name, config) = (with.get("name")?, with.get("config")?);
            return value(module.call(&InvokePlugin { name, config, ..Default::default() }).await?);
        }
        "catalog" => return value(module.catalog().await?),
        "write" => return value(module.write(&with.get("write")?).await?),
        "read" => {
            let (record_type, external_id) = (with.get("recordType")?, with.get("externalId")?);
            let read = ReadRecord { record_type, external_id, ..Default::default() };
            return value(module.call(&read).await?);
        }
        "list" => module.list(with.text("recordType")),
        "related" => {
            module.related(&json!({"position": with.0["position"], "fieldId": with.0["edge"]}))
        }
        _ => bail!("there is no {operation}"),
    };
    let records = records.map_ok(|Related { position, .. }| {
        let fields = position.data().as_object().cloned().unwrap_or_default();
        let (id, record_type) = (position.record_id(), &position.record_type);
        json!({"externalId": id, "recordType": record_type, "fields": fields, "position": position})
    });
    let take = with.get::<Option<_>>("take")?.unwrap_or(usize::MAX);
    value(records.take(take).try_collect::<Vec<_>>().await?)
}

async fn kv(kv: &Kv, verb: &str, with: With<'_>) -> Result<Value> {
    let (key, new) = (with.text("key"), &with.0["value"]);
    match verb {
        "get" => {
            let held = kv.get::<Value>(key).await?;
            Ok(json!({"found": held.is_some(), "value": held}))
        }
        "set" => value(kv.set(key, new).await?),
        "delete" => value(kv.delete(key).await?),
        "compareAndSet" => value(kv.compare_and_set(key, with.0.get("expected"), new).await?),
        "list" => {
            let entries = kv.list::<Value>(with.text("prefix"));
            let entries = entries.map_ok(|(key, value)| json!({"key": key, "value": value}));
            value(entries.try_collect::<Vec<_>>().await?)
        }
        "update" => {
            let mut changes = 0;
            let change = async |old: Option<Object>| {
                if let Some(rival) = with.0["rivals"].get(changes) {
                    // If this fails, the count of changes shows it.
                    let _ = kv.set(key, rival).await;
                }
                changes += 1;
                let mut object = old.unwrap_or_default();
                let count = object.get("count").and_then(|count| count.get().parse::<f64>().ok());
                object.set("count", raw(&(count.unwrap_or_default() as u64 + 1)));
                object
            };
            let updated = kv.update(key, change).await?;
            Ok(json!({"value": updated, "changes": changes}))
        }
        _ => bail!("there is no kv.{verb}"),
    }
}

async fn awaits(lf: &Client, verb: &str, with: With<'_>) -> Result<Value> {
    match verb {
        "create" => value(lf.create_await(&with.get("request")?).await?),
        "get" => value(lf.get_await(with.text("id"), Duration::ZERO).await?),
        "wait" => value(lf.wait_for_await(with.text("id")).await?),
        "cancel" => value(lf.cancel_await(with.text("id")).await?),
        "list" => {
            let (mut query, mut all) = (with.get::<AwaitsQuery>("query")?, vec![]);
            loop {
                let page = lf.awaits(&query).await?;
                all.extend(page.awaits);
                let Some(next) = page.next else { return value(all) };
                query.after = Some(next);
            }
        }
        _ => bail!("there is no awaits.{verb}"),
    }
}

async fn on_host(lf: &Client, operation: &str, with: With<'_>) -> Result<Value> {
    let (name, id) = (with.text("name"), with.text("id"));
    match operation {
        "action" => {
            let mut request: lf_client::ActionRequest = with.get("options")?;
            request.input = with.get("input")?;
            value(lf.action(name, &request).await?)
        }
        "runs.spend" => value(lf.spend(id).await?),
        "runs.end" => value(lf.end_run(id, Ok(&with.0["result"])).await?),
        "connections.add" => value(lf.add_connection(name, &with.get("connection")?).await?),
        "connections.list" => value(lf.connections().await?.connections),
        "connections.delete" => value(lf.delete_connection(name).await?),
        "listens.create" => value(lf.create_listen(&with.get("definition")?).await?),
        "listens.list" => {
            let (mut query, mut all) = (with.get::<ListenQuery>("query")?, vec![]);
            loop {
                let page = lf.listens(&query).await?;
                all.extend(page.listens);
                let Some(next) = page.next else { return value(all) };
                query.after = Some(next);
            }
        }
        _ => bail!("there is no {operation}"),
    }
}

fn verify(with: With<'_>) -> Result<Value> {
    let verifier = Verifier::new(with.text("key"))?;
    let verifier = with.millis("toleranceMs").into_iter().fold(verifier, Verifier::tolerance);
    let headers = (&with.get::<HashMap<String, String>>("headers")?).try_into()?;
    value(verifier.verify(&headers, with.text("body").as_bytes())?)
}

fn value(result: impl Serialize) -> Result<Value> {
    Ok(serde_json::to_value(result)?)
}

/// The end of an upload's source.
struct End {
    fails: bool,
}

impl Read for End {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        if self.fails { Err(io::Error::other("the source failed")) } else { Ok(0) }
    }
}
