//! `@lf/s3-files`, against a real S3 server.

use serde_json::{Value, json};

use super::{listed, open, refusal, sample, try_upload, upload};
use crate::harness::garage::{Garage, KEY_ID, SECRET_KEY};
use crate::harness::postgres::Schema;
use crate::harness::{Project, assert_mentions, assert_omits, eventually};
use crate::outbound::peers::{Server, response};

const CORE: &str = "core: {files: '@lf/s3-files'}";

fn secrets(mut entry: Value, changes: Value) -> String {
    entry.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    json!({"s3": entry}).to_string()
}

fn keys() -> Value {
    json!({"access_key_id": KEY_ID, "secret_access_key": SECRET_KEY})
}

fn project(garage: &Garage) -> Project {
    Project::new().config(CORE).secrets(&secrets(garage.entry(), keys()))
}

/// Takes three parts of an upload, and five blocks of a download.
fn large() -> Vec<u8> {
    sample().repeat(60)
}

#[test]
#[ignore = "needs Garage"]
fn it_passes_the_slots_suite() {
    let garage = Garage::new();
    let project = project(&garage);

    crate::conformance::slots::passes(&project, "lf_s3_files", "files-drafts");

    assert_eq!(garage.keys(), [""; 0]);
}

#[test]
#[ignore = "needs Garage and PostgreSQL"]
fn each_file_is_one_object_that_every_host_opens_lists_and_deletes() {
    let (garage, schema) = (Garage::new(), Schema::new());
    let core = "core: {store: '@lf/postgres-store', files: '@lf/s3-files'}";
    let projects = [(); 2].map(|()| schema.serve(project(&garage).config(core)));
    let [a, b] = projects.each_ref().map(Project::up);
    let contents = [Vec::new(), sample(), large()];

    let files = contents
        .each_ref()
        .map(|bytes| try_upload(&a, "r%C3%A9sum%C3%A9%20%25.pdf", bytes).expect(200).json());

    for (file, bytes) in files.iter().zip(&contents) {
        assert!(open(&b, file).bytes() == *bytes);
        assert!(listed(&b, 2).contains(file));
        let uri = file["source"]["objectUri"].as_str().unwrap();
        assert!(garage.keys().contains(&uri.replace("lf-file:", "my app/files/")));
    }
    assert_eq!(garage.keys().len(), 3);
    for file in &files {
        b.request("POST", "/v1/files/delete", &json!({"ref": file}).to_string()).expect(200);
        refusal(&a, file, 404, "not_found");
    }
    assert_eq!(garage.keys(), [""; 0]);
}

#[test]
#[ignore = "needs Garage"]
fn files_from_before_the_bucket_still_open() {
    let (garage, project) = (Garage::new(), Project::new());
    let old = upload(&project.up(), b"old");
    let project = project.config(CORE).secrets(&secrets(garage.entry(), keys()));
    let host = project.up();
    let new = upload(&host, b"new");

    assert_eq!([&old, &new].map(|file| open(&host, file).bytes()), [b"old", b"new"]);
    assert_eq!(listed(&host, 1), [old, new]);
    assert_eq!(garage.keys().len(), 1);
}

#[test]
#[ignore = "needs Garage"]
fn a_backup_warns_of_the_bucket_and_a_restored_project_finds_its_files_there() {
    let garage = Garage::new();
    let [source, target] = [project(&garage), Project::in_folder("other")]
        .map(|project| project.env("LF_BACKUP_PASSPHRASE", "correct horse"));
    let (file, backup) = (upload(&source.up(), b"kept"), source.home().join("backup"));

    let done = source.lf(&format!("backup {}", backup.display())).exits(0);
    target.lf(&format!("restore {}", backup.display())).exits(0);

    assert_mentions(done.stderr, &["`lf_s3_files` fills the files slot"]);
    assert_eq!(open(&target.up(), &file).bytes(), b"kept");
}

#[test]
#[ignore = "needs Garage"]
fn an_upload_that_is_cut_short_leaves_nothing() {
    let garage = Garage::new();
    let project = project(&garage);
    let host = project.up();
    let begin = || {
        let pending = host.begin("POST", "/v1/files?name=a", "content-length: 99000000");
        let pending = pending.write(sample().repeat(30));
        eventually("the upload has a marker", || garage.keys().len() == 1);
        pending
    };
    drop(begin());
    eventually("the upload is aborted", || garage.keys().is_empty());
    assert_eq!(garage.uploads(), [""; 0]);

    let _pending = begin();
    drop(host);
    project.lf("file list").exits(0);
    assert_eq!(garage.uploads().len(), 1, "another host may still be writing it");
    let marker = json!({"upload": garage.uploads()[0], "at": "2020-01-01T00:00:00Z"});
    let key = garage.keys()[0].replace(' ', "%20");
    garage.request("PUT", &format!("/{key}"), &marker.to_string());
    project.lf("file list").exits(0);

    assert_eq!([garage.uploads(), garage.keys()], [[""; 0]; 2]);
}

#[test]
#[ignore = "needs Garage"]
fn a_failure_names_its_cause_and_no_key() {
    let mut garage = Garage::new();
    let project = project(&garage);
    project.write("a.txt", "hello");
    let wrong = SECRET_KEY.replace('5', "6");
    for (name, value, advice) in
        [("secret_access_key", &*wrong, "check the keys"), ("bucket", "absent", "bucket exists")]
    {
        let mut changes = keys();
        changes[name] = value.into();
        project.rewrite_secrets(&secrets(garage.entry(), changes));
        let error = project.lf("file put a.txt").exits(1).stderr;
        assert_mentions(&error, &[advice]);
        assert_omits(&error, &[SECRET_KEY, &wrong]);
    }

    project.rewrite_secrets(&secrets(garage.entry(), keys()));
    let host = project.up();
    let file = upload(&host, b"kept");
    garage.stop();
    assert_mentions(refusal(&host, &file, 502, "module_error"), &["papers", "endpoint"]);
    garage.start();
    assert_eq!(open(&host, &file).bytes(), b"kept");
}

#[test]
#[ignore = "needs Garage"]
fn the_machines_role_is_used_when_asked_for() {
    let garage = Garage::new();
    let metadata = Server::new(|request| {
        let role = json!({
            "AccessKeyId": KEY_ID, "SecretAccessKey": SECRET_KEY, "Token": "session",
            "Expiration": "2999-01-01T00:00:00Z",
        });
        let is_role = request.target.ends_with("/security-credentials/word");
        response(200, "", &if is_role { role.to_string() } else { "word".into() })
    });
    let entry = secrets(garage.entry(), json!({"metadata_url": metadata.url}));
    let project = Project::new().config(CORE).secrets(&entry);
    let host = project.up();

    assert_eq!(open(&host, &upload(&host, b"mine")).bytes(), b"mine");
}

#[test]
fn bad_settings_are_refused_before_any_request() {
    // The mock is the bucket's server, and as a proxy it also stands for every other address.
    let mock = Server::answering(500);
    let project = Project::new().config(CORE).env("HTTP_PROXY", &mock.url);
    let project = project.env("HTTPS_PROXY", &mock.url);
    project.write("a.txt", "hello");
    let mut entry = keys();
    (entry["module"], entry["bucket"]) = (json!("@lf/s3-files"), json!("papers"));
    entry["endpoint"] = json!(mock.url);

    for (changes, advice) in [
        (json!({"access_key_id": "", "secret_access_key": ""}), "give both"),
        (json!({"secret_access_key": ""}), "give both"),
        (json!({"metadata_url": mock.url}), "give both"),
        (json!({"access_key_id": "a\nb"}), "access_key_id"),
        (json!({"bucket": "s3://papers"}), "name alone"),
        (json!({"endpoint": "s3.example"}), "https://"),
        (json!({"endpoint": "http://s3.example"}), "allow_http"),
        (json!({"endpiont": mock.url}), "`endpiont` is unknown"),
        (json!({"prefix": "a/../b"}), "prefix"),
    ] {
        project.rewrite_secrets(&secrets(entry.clone(), changes));
        assert_mentions(project.lf("file put a.txt").exits(1).stderr, &[advice]);
    }

    assert_eq!(mock.seen().len(), 0);
}
