//! Files go in by upload, to modules by short-lived URL, and out as a stream.

mod fetching;
mod in_store;
mod moving;
mod s3;
mod shelf;
mod storing;

use std::fs;

use serde_json::{Value, json};

use self::shelf::{Incoming, Shelf, get};
use crate::harness::{Client, Process, Project, Response, assert_mentions, eventually};

/// Has every byte value, spans several reads, and repeats with a period that no buffer size shares.
fn sample() -> Vec<u8> {
    (0..300_000_u32).map(|index| (index % 257) as u8).collect()
}

fn try_upload(host: &Client, name: &str, bytes: &[u8]) -> Response {
    let framing = format!("content-length: {}", bytes.len());
    host.begin("POST", &format!("/v1/files?name={name}"), &framing).write(bytes).response()
}

pub fn upload(host: &Client, bytes: &[u8]) -> Value {
    try_upload(host, "a.bin", bytes).expect(200).json()
}

fn open(host: &Client, file: &Value) -> Incoming {
    Incoming::from(host.send("POST", "/v1/files/open", &json!({"ref": file}).to_string()).0)
}

/// The refs of all stored files, read in pages of `limit`.
fn listed(host: &Client, limit: usize) -> Vec<Value> {
    let (mut refs, mut after) = (Vec::new(), String::new());
    loop {
        let page = crate::outbound::get(host, &format!("/v1/files?limit={limit}&after={after}"));
        let files = page["files"].as_array().unwrap();
        assert!(files.len() <= limit);
        refs.extend(files.iter().map(|file| file["ref"].clone()));
        let Some(next) = page["next"].as_str() else { return refs };
        after = next.into();
    }
}

/// The message with which opening `file` is refused.
#[track_caller]
fn refusal(host: &Client, file: &Value, status: u16, code: &str) -> String {
    let response = host.request("POST", "/v1/files/open", &json!({"ref": file}).to_string());
    let body = response.expect(status).json();
    assert_eq!(body["error"], code, "{body}");
    body["message"].as_str().unwrap().to_owned()
}

fn doc(fields: Value) -> Value {
    let context =
        json!({"source": {"type": "structured_input"}, "occurredAt": "2026-10-07T09:54:31Z"});
    json!({"recordType": "Doc", "fields": fields, "mutationContext": context})
}

#[track_caller]
fn url(file: &Value) -> &str {
    file["url"].as_str().unwrap_or_else(|| panic!("no URL in {file}"))
}

#[test]
fn a_file_goes_from_an_upload_into_a_record_and_back_out() {
    let project = Project::new();
    let shelf = Shelf::on_socket("shelf", &project);
    let project = shelf.join(project, "");
    let host = project.up();

    let write = json!({"recordType": "Doc", "fields": {"File": upload(&host, &sample())}});
    let written = host.request("POST", "/v1/modules/shelf/write", &write.to_string()).expect(200);
    let kept = written.json()["record"]["data"]["File"].take();

    assert_eq!(kept["source"]["ownerAdapterType"], "shelf");
    assert!(open(&host, &kept).bytes() == sample());
}

#[test]
fn a_ref_gets_a_url_only_where_a_file_is_declared() {
    let shelf = Shelf::on_port("shelf");
    let project = shelf.join(Project::new(), "");
    let host = project.up();
    let [one, two] = [b"one", b"two"].map(|bytes| upload(&host, bytes));
    let mut params = doc(json!({"File": one, "Files": [one, two], "Data": one, "Other": two}));
    params["resources"] = json!([{"type": "FILE", "fileRef": two, "data": {"fileRef": one}}]);
    params["externalId"] = json!("1");

    for method in ["createRecord", "updateRecord"] {
        host.call("shelf", method, params.clone()).result();
        let given = shelf.last_given();
        let (fields, resource) = (&given["fields"], &given["resources"][0]);
        let files =
            [&fields["File"], &fields["Files"][0], &fields["Files"][1], &resource["fileRef"]];
        assert_eq!(files.map(|file| get(url(file)).bytes()), [b"one", b"one", b"two", b"two"]);
        assert_eq!([&fields["Data"], &fields["Other"]], [&one, &two]);
        assert_eq!(resource["data"]["fileRef"], one);
    }

    let invoke = json!({"name": "read", "config": {"scan": two, "extra": one}});
    host.call("shelf", "invokePlugin", invoke).result();
    let config = shelf.last_given()["config"].take();
    assert_eq!(get(url(&config["scan"])).bytes(), b"two");
    assert_eq!(config["extra"], one);
}

#[test]
fn more_than_a_thousand_files_in_a_list_are_refused_unsent() {
    let shelf = Shelf::on_port("shelf");
    let project = shelf.join(Project::new(), "");
    let host = project.up();
    let file = upload(&host, b"one");
    let mut attached = doc(json!({}));
    attached["resources"] = vec![json!({"type": "FILE", "fileRef": file}); 1001].into();

    for (params, key) in
        [(doc(json!({"Files": vec![file; 1001]})), "Files"), (attached, "resources")]
    {
        let error = host.call("shelf", "createRecord", params).error("bad_request");
        assert_eq!(error["dispatched"], false);
        assert_mentions(error, &[&format!("`{key}` holds more than 1000 files")]);
    }
}

#[test]
fn one_modules_file_is_handed_to_another_by_a_url_of_the_hosts() {
    let project = Project::new().config("publicListen: 127.0.0.1:0");
    let (mail, shelf) = (Shelf::on_socket("mail", &project), Shelf::on_port("shelf"));
    let project = shelf.join(mail.join(project, ""), "");
    let host = project.up();
    let mut unresolved = json!({"__brand": "FileRef", "source": {"ownerAdapterType": "mail"}});
    unresolved["url"] = format!("{}/deck", mail.origin).into();

    for file in [mail.keep("deck", &sample()), unresolved] {
        let created = host.call("shelf", "createRecord", doc(json!({"File": file}))).result();
        assert!(open(&host, &created["data"]["File"]).bytes() == sample());
    }

    let given = shelf.last_given();
    let path = url(&given["fields"]["File"]).splitn(4, '/').last().unwrap();
    assert!(
        get(&format!("http://127.0.0.1:{}/{path}", host.tcp.endpoint.port())).bytes() == sample()
    );
}

#[test]
fn a_started_module_fetches_from_the_private_listener_and_failures_tell_it_nothing() {
    let shelf = Shelf::on_port("shelf");
    let project = fetching::started(&shelf);
    let host = project.up();
    let files = json!({"Files": [upload(&host, b"one"), shelf.pointing_at(&shelf.origin)]});

    host.call("shelf", "createRecord", doc(files)).result();

    let files = shelf.last_given()["fields"]["Files"].take();
    assert!(!url(&files[0]).starts_with(host.status()["url"].as_str().unwrap()));
    assert_eq!(get(url(&files[0])).bytes(), b"one");
    let failed = get(url(&files[1]));
    assert_eq!(failed.status, 502);
    assert!(!std::io::read_to_string(failed.body).unwrap().contains("127.0.0.1"));
    host.process.logged("answered HTTP 404");
}

#[test]
fn a_url_expires_and_is_then_like_any_unknown_one() {
    let shelf = Shelf::on_port("shelf");
    let project = shelf.join(Project::new(), "callTimeout: 2s");
    let host = project.up();
    // The module reads the file during the call.
    host.call("shelf", "createRecord", doc(json!({"File": upload(&host, b"one")}))).result();
    let file = shelf.last_given()["fields"]["File"].take();

    eventually("the URL expires", || get(url(&file)).status == 404);

    let anyone = host.tcp.with_token(None);
    let unknown = anyone.request("GET", "/api/files/blob/unknown", "").expect(404);
    assert_eq!(std::io::read_to_string(get(url(&file)).body).unwrap(), unknown.body);
    anyone.request("POST", "/v1/files/open", &json!({"ref": file}).to_string()).expect(401);
    try_upload(&anyone, "a", b"one").expect(401);
    assert_eq!(open(&host, &file).bytes(), b"one");
}

#[test]
fn another_tenants_file_is_not_found_even_in_the_same_folder() {
    let (ours, theirs) = (Project::new(), Project::new());
    let file = upload(&theirs.up(), b"theirs");
    let host = ours.up();
    let _ = fs::remove_dir_all(ours.path(".lf/files"));
    std::os::unix::fs::symlink(theirs.path(".lf/files"), ours.path(".lf/files")).unwrap();

    refusal(&host, &file, 404, "not_found");

    assert_eq!(open(&host, &upload(&host, b"ours")).bytes(), b"ours");
    assert_eq!(open(&theirs.up(), &file).bytes(), b"theirs");
}

#[test]
fn a_name_keeps_its_last_component_and_stays_text_in_the_answer() {
    let project = Project::new().config("maxFileSize: 1MB");
    let host = project.up();
    let name = "..%2Fup%5Cr%C3%A9sum%C3%A9%22;%20x.html";

    let mut file = try_upload(&host, name, b"").expect(200).json();

    assert_eq!([&file["name"], &file["size"]], [&json!("résumé\"; x.html"), &json!(0)]);
    let headers = open(&host, &file).headers;
    let disposition = "attachment; filename=\"r_sum___ x.html\"; filename*=UTF-8''r%C3%A9sum%C3%A9%22%3B%20x.html";
    for (name, value) in [
        ("content-type", "application/json"),
        ("content-length", "0"),
        ("content-disposition", disposition),
        ("x-content-type-options", "nosniff"),
        ("content-security-policy", "default-src 'none'; sandbox"),
        ("cache-control", "no-store"),
    ] {
        assert_eq!(headers[name], value);
    }
    (file["name"], file["contentType"]) = (json!("a\r\nx: 1"), json!("a/b\r\nx: 1"));
    let headers = open(&host, &file).headers;
    assert!(!headers.contains_key("x") && headers["content-type"] == "application/octet-stream");

    host.request("POST", "/v1/files", "one").expect(400);
    host.begin("POST", "/v1/files?name=a", "content-length: 2000000").response().expect(413);
    refusal(&host, &json!({"name": "a"}), 400, "bad_request");
    refusal(&host, &json!({"source": {"ownerAdapterType": "gone"}}), 404, "not_found");
}

#[test]
fn the_commands_copy_a_file_with_a_host_and_without() {
    let shelf = Shelf::on_port("shelf");
    let project = shelf.join(Project::new().config("maxFileSize: 1MB"), "");
    fs::write(project.path("deck.pdf"), sample()).unwrap();
    project.write("served.json", &shelf.keep("deck", &sample()).to_string());
    let script = "set -e; rm -f a b c
        $LF file put ./deck.pdf | tee ref.json | $LF file get - -o a
        $LF file get \"$($LF file put - < deck.pdf)\" > b
        $LF file get - -o c < served.json";

    for with_host in [false, true] {
        let _host = with_host.then(|| project.up());
        Process::spawn(&mut project.shell(script)).wait().exits(0);
        for copy in ["a", "b", "c"] {
            assert!(fs::read(project.path(copy)).unwrap() == sample(), "{copy} differs");
        }
        assert_mentions(project.read("ref.json"), &[r#""deck.pdf""#, "application/pdf"]);
    }

    assert_mentions(project.lf("file put /dev/zero").exits(1).stderr, &["maxFileSize"]);
    assert_mentions(project.lf("file put missing").exits(1).stderr, &["cannot read missing"]);
    assert_mentions(project.lf("file get 7").exits(2).stderr, &["not a file ref"]);
}
