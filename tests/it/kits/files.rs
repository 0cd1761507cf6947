//! Reading the files that a call is given, and offering files to the host.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::PathBuf;

use lf_protocol::{Address, Origin};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use super::mock::{Mock, reply};
use super::specimen::{Direct, Kit, on_port};
use crate::harness::{Client, Endpoint, Host, Project, assert_mentions, assert_omits, procfs};

/// The status of a request, and its body, which may be of any size and need not be text.
fn exchange(client: &Client, method: &str, target: &str, body: &[u8]) -> (u16, impl Read + use<>) {
    let framing = format!("content-length: {}\r\nconnection: close", body.len());
    let mut reader = BufReader::new(client.begin(method, target, &framing).write(body).0);
    let lines = (&mut reader).lines().map(|line| line.unwrap().to_lowercase());
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let length = head.iter().find_map(|line| line.strip_prefix("content-length: "));
    let length = length.unwrap_or_else(|| panic!("no length in {head:?}")).parse().unwrap();
    (head[0].split(' ').nth(1).unwrap().parse().unwrap(), reader.take(length))
}

/// Asks as the host does, with no bearer.
fn get(url: &str) -> (u16, impl Read + use<>) {
    let Address { origin, path } = url.parse().unwrap();
    let endpoint = match origin {
        Origin::Unix(socket) => Endpoint::Unix(socket),
        Origin::Http(at) if at.host() == "127.0.0.1" => Endpoint::Tcp(at.port_u16().unwrap()),
        other => panic!("{other:?} is not the module's own"),
    };
    exchange(&Client { endpoint, token: None }, "GET", path.as_str(), &[])
}

#[track_caller]
fn bytes((status, mut body): (u16, impl Read)) -> Vec<u8> {
    let mut bytes = Vec::new();
    body.read_to_end(&mut bytes).unwrap();
    assert_eq!(status, 200, "{}", String::from_utf8_lossy(&bytes));
    bytes
}

fn offer(module: &Client, what: Value) -> String {
    module.ask("offer", what).result().as_str().unwrap().into()
}

pub fn an_offer_is_served_once_with_no_bearer(kit: Kit) {
    let served = kit.serve(&[]);
    let project = Project::in_folder("bare");
    let process = kit.spawn(&project, &[]);
    for module in [&served.client, &on_port(&process)] {
        for content in [&[0, 255, 13, 10][..], &[]] {
            let path = project.path("deck");
            std::fs::write(&path, content).unwrap();
            let urls = [json!({"bytes": content}), json!({"path": path})]
                .map(|source| offer(module, source));
            std::fs::remove_file(path).unwrap();
            for url in urls {
                assert_eq!(get(&url[..url.len() - 1]).0, 404);
                assert_eq!(bytes(get(&url)), content);
                assert_eq!(get(&url).0, 404);
            }
        }
    }
    for path in [project.path("absent"), project.path("")] {
        let error = served.client.ask("offer", json!({"path": path})).error("adapter_error");
        assert_mentions(error, &["cannot offer", path.to_str().unwrap()]);
    }
}

pub fn a_large_offer_is_sent_in_flat_memory(kit: Kit) {
    const SIZE: u64 = 500 << 20;
    let served = kit.serve(&[]);
    let path = served.project.path("large");
    File::create(&path).unwrap().set_len(SIZE).unwrap();
    drop(get(&offer(&served.client, json!({"path": path}))));
    let (_, mut body) = get(&offer(&served.client, json!({"path": path})));
    assert_eq!(io::copy(&mut body, &mut io::sink()).unwrap(), SIZE);
    let peak = procfs::peak_memory(served.process.pid());
    assert!(peak < 200 << 20, "{peak} bytes");
}

pub fn a_ref_is_read_whole_or_not_at_all(kit: Kit) {
    let host = Mock::new(|seen| match &*seen.last().unwrap().path {
        "/whole?k=hush" => reply(200, &[], "é\0"),
        "/short?k=hush" => reply(200, &[], "abcdef").replace("abcdef", "abc"),
        _ => reply(404, &[], "gone"),
    });
    let served = kit.serve(&[("LF_HOST_URL", &host.url), ("LF_HOST_TOKEN", "t0ken")]);
    let read = |path: &str| {
        served.client.ask("readFile", json!({"url": format!("{}/{path}?k=hush", host.url)}))
    };
    assert_eq!(read("whole").result(), json!("é\0".as_bytes()));
    assert_eq!(host.seen()[0].authorization, "");
    assert_omits(read("short").error("adapter_error"), &["hush"]);
    let gone = read("gone").error("adapter_error");
    assert_mentions(&gone, &["status 404", r#""retryable":false"#]);
    assert_omits(gone, &["hush"]);
    for file in [json!({"name": "deck.pdf"}), json!({"url": "data:,text"})] {
        let error = served.client.ask("readFile", file).error("adapter_error");
        assert_mentions(error, &["no http or https `url`"]);
    }
}

pub fn a_failed_save_leaves_the_old_file_and_no_other(kit: Kit) {
    let host = Mock::new(|seen| match &*seen.last().unwrap().path {
        "/whole" => reply(200, &[], "whole"),
        _ => reply(200, &[], "abcdef").replace("abcdef", "abc"),
    });
    let state = tempfile::tempdir().unwrap();
    let served = kit.serve(&[("MODULE_STATE_DIR", state.path().to_str().unwrap())]);
    let save = |path: &str| {
        let fields = json!({"File": {"url": format!("{}/{path}", host.url)}});
        served.client.ask("createRecord", json!({"recordType": "Shelf", "fields": fields}))
    };

    save("whole").result();
    save("short").error("adapter_error");

    assert_eq!(std::fs::read_to_string(state.path().join("shelf")).unwrap(), "whole");
    let entries = state.path().read_dir().unwrap().map(|entry| entry.unwrap().path());
    let is_temporary = |path: &PathBuf| path.is_file() && path.to_string_lossy().contains("/.lf");
    assert_eq!(entries.filter(is_temporary).count(), 0);
}

/// Random bytes, and the ref that the host gave for them.
pub fn upload(host: &Host, size: usize) -> (Vec<u8>, Value) {
    let mut content = vec![0; size];
    StdRng::seed_from_u64(size as u64).fill(&mut content[..]);
    let head = format!("content-length: {size}");
    let stored = host.begin("POST", "/v1/files?name=deck.bin", &head).write(&content).response();
    assert!(stored.status < 300, "{stored:?}");
    (content, stored.json())
}

#[track_caller]
pub fn open(host: &Host, file: &Value) -> Vec<u8> {
    bytes(exchange(host, "POST", "/v1/files/open", json!({"ref": file}).to_string().as_bytes()))
}

pub fn an_upload_goes_into_a_record_and_back_out(kit: Kit) {
    let project = kit.installed("");
    let host = project.up();
    let (content, file) = upload(&host, 1_000_003);
    let write = json!({"recordType": "Shelf", "fields": {"File": file}});
    let kept = host.call("specimen", "createRecord", write).result()["data"]["File"].take();
    assert_eq!(kept["size"], content.len());
    assert!(open(&host, &kept) == content);
}
