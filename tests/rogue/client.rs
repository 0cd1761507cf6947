//! A rogue's own requests: to the host's doors, and to the module that it relays to.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::time::Duration;
use std::{env, thread};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// Posts to a plain `http://` URL, and gives the body of a success.
pub fn post(url: &str, bearer: &str, body: &str) -> Result<String> {
    let url: http::Uri = url.parse()?;
    let host = url.authority().context("the URL has no host")?.as_str();
    let mut stream = TcpStream::connect(host)?;
    let request = format!(
        "POST {} HTTP/1.1\r\nhost: {host}\r\nconnection: close\r\nauthorization: Bearer {bearer}\r\n\
         content-type: application/json\r\ncontent-length: {}\r\n\r\n{body}",
        url.path(),
        body.len()
    );
    stream.write_all(request.as_bytes())?;
    let mut response = String::new();
    stream.read_to_string(&mut response)?;
    let (head, body) = response.split_once("\r\n\r\n").context("no response")?;
    ensure!(head.starts_with("HTTP/1.1 20"), "{url} answered {response}");
    Ok(body.to_owned())
}

pub fn kv(request: &str) -> Result<Value> {
    let answer = post(&env::var("LF_KV_URL")?, &env::var("LF_HOST_TOKEN")?, request)?;
    Ok(serde_json::from_str(&answer)?)
}

pub fn emit(module: &str, request: &str) -> Result<()> {
    let url = format!("{}/api/public/adapter/{module}/emit", env::var("LF_HOST_URL")?);
    post(&url, &env::var("LF_HOST_TOKEN")?, request).map(drop)
}

/// Connects to a loopback port, and waits until the other side closes the connection.
pub fn visit(port: u16) -> Result<()> {
    TcpStream::connect((Ipv4Addr::LOCALHOST, port))?.read_to_end(&mut Vec::new())?;
    Ok(())
}

/// The `hostLimits` of a call.
#[derive(Deserialize, Serialize)]
pub struct LimitsDoor {
    url: String,
    ticket: String,
}

impl LimitsDoor {
    pub fn with_permit(&self, work: impl FnOnce() -> Result<()>) -> Result<()> {
        let permit = loop {
            let mut answer = self.ask(&json!({"op": "acquire"}))?;
            match answer["retryAfterMs"].as_u64() {
                Some(wait) => thread::sleep(Duration::from_millis(wait)),
                None => break answer["permit"].take(),
            }
        };
        work()?;
        self.ask(&json!({"op": "release", "permit": permit})).map(drop)
    }

    fn ask(&self, request: &Value) -> Result<Value> {
        Ok(serde_json::from_str(&post(&self.url, &self.ticket, &request.to_string())?)?)
    }
}
