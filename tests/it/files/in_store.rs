//! Files in the store, which is where hosts on PostgreSQL keep them.

use std::fs;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::shelf::{Shelf, get};
use super::{doc, listed, open, refusal, sample, upload, url};
use crate::harness::postgres::{CORE, KEY, Schema};
use crate::harness::{Project, assert_mentions, eventually};

fn on_postgres(schema: &Schema) -> Project {
    schema.serve(Project::new().config(CORE))
}

/// How many of the files' keys are like `pattern`.
fn count(schema: &Schema, pattern: &str) -> usize {
    let keys = format!("install = '@lf/store-files' AND key LIKE '{pattern}'");
    schema.query(&format!("SELECT count(*) FROM kv WHERE {keys}")).unwrap().parse().unwrap()
}

/// Puts a file in the state folder as 0.1.0 did, with no label beside it, and returns its ref.
fn store_as_released(project: &Project, schema: &Schema, id: u8, bytes: &[u8]) -> Value {
    let owner = hex::encode(Sha256::digest(schema.query("SELECT tenant FROM store").unwrap()));
    let key = format!("v1/{owner}/{id:032x}");
    fs::create_dir_all(project.path(&format!(".lf/files/v1/{owner}"))).unwrap();
    fs::write(project.path(&format!(".lf/files/{key}")), bytes).unwrap();
    let source = json!({"store": "document", "objectUri": format!("lf-file:{key}")});
    json!({"__brand": "FileRef", "size": bytes.len(), "source": source})
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_file_and_a_link_to_it_work_on_the_next_host() {
    let (schema, shelf) = (Schema::new(), Shelf::on_port("shelf"));
    let projects = [(); 2].map(|()| shelf.join(on_postgres(&schema), ""));
    let [a, b] = projects.each_ref().map(Project::up);
    let contents = [Vec::new(), sample(), sample().repeat(10)];
    let files = contents.each_ref().map(|bytes| upload(&a, bytes));
    a.call("shelf", "createRecord", doc(json!({"File": files[1]}))).result();
    drop(a);

    let given = shelf.last_given();
    let path = url(&given["fields"]["File"]).splitn(4, '/').last().unwrap();
    assert!(get(&format!("http://127.0.0.1:{}/{path}", b.tcp.endpoint.port())).bytes() == sample());
    let a = projects[0].up();
    for (file, bytes) in files.iter().zip(&contents) {
        assert!(open(&b, file).bytes() == *bytes);
        assert!(listed(&b, 2).contains(file));
        b.request("POST", "/v1/files/delete", &json!({"ref": file}).to_string()).expect(200);
        refusal(&a, file, 404, "not_found");
    }
    assert_eq!(count(&schema, "%"), 0);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn each_hosts_files_from_before_the_upgrade_move_into_the_store() {
    let schema = Schema::new();
    let projects = [(); 2].map(|()| on_postgres(&schema));
    projects.iter().for_each(|project| drop(project.lf("file list").exits(0)));
    let contents = [sample().repeat(3), Vec::new(), b"of the second host".into()];
    let files = [0, 1, 2].map(|id| {
        store_as_released(&projects[usize::from(id / 2)], &schema, id, &contents[usize::from(id)])
    });
    let before_the_move = projects[1].lf(&format!("file get '{}'", files[2])).exits(0);
    assert_eq!(before_the_move.stdout, "of the second host");

    // The move fails partway through the first file, which goes on opening from the folder.
    schema.query("ALTER TABLE kv ADD CONSTRAINT cut CHECK (key NOT LIKE 'parts/%/3')").unwrap();
    let host = projects[0].up();
    host.process.logged("cannot yet move 1 ");
    assert!(open(&host, &files[0]).bytes() == contents[0]);
    drop(host);
    schema.query("ALTER TABLE kv DROP CONSTRAINT cut").unwrap();

    let hosts = projects.each_ref().map(Project::up);
    hosts.iter().for_each(|host| drop(host.process.logged("moved 1 ")));
    for (host, project) in hosts.iter().zip(&projects) {
        assert!(
            files.iter().zip(&contents).all(|(file, bytes)| open(host, file).bytes() == *bytes)
        );
        assert_eq!(listed(host, 2), files);
        project.sh("test -z \"$(find .lf/files -type f)\"");
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_project_that_names_the_folder_keeps_its_files_there() {
    let schema = Schema::new();
    let core = "core: {store: '@lf/postgres-store', files: '@lf/local-files'}";
    let project = on_postgres(&schema).config(core);

    upload(&project.up(), b"here");

    project.sh("grep -rq here .lf/files");
    assert_eq!(count(&schema, "%"), 0);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn an_export_carries_the_files_to_another_database_and_back_to_sqlite() {
    let (first, second) = (Schema::new(), Schema::new());
    let project = on_postgres(&first);
    let file = upload(&project.up(), &sample());
    project.lf("store export all.jsonl").exits(0);

    for next in [on_postgres(&second), Project::new().env("LF_SECRETS_KEY", KEY)] {
        next.lf(&format!("store import {}", project.path("all.jsonl").display())).exits(0);
        let host = next.up();
        assert!(open(&host, &file).bytes() == sample());
        assert_eq!(listed(&host, 9), std::slice::from_ref(&file));
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn an_upload_that_is_cut_short_leaves_nothing() {
    let schema = Schema::new();
    let [ours, theirs] = [(); 2].map(|()| on_postgres(&schema));
    let host = ours.up();
    let begin = || {
        let pending = host.begin("POST", "/v1/files?name=a", "content-length: 900000");
        let pending = pending.write(sample());
        eventually("a write is in the store", || count(&schema, "parts/%") == 2);
        pending
    };
    drop(begin());
    eventually("the draft is deleted", || count(&schema, "%") == 0);

    let _pending = begin();
    drop(host);
    assert_eq!(theirs.lf("file list --json").exits(0).stdout.matches("lf-file:").count(), 0);
    assert_eq!(count(&schema, "parts/%"), 2, "another host may still be writing it");
    let age = r"UPDATE kv SET value = regexp_replace(value, '\d{4}-(\d\d-\d\dT)', '2020-\1')";
    schema.query(&format!("{age} WHERE install = '@lf/store-files'")).unwrap();
    theirs.lf("file list").exits(0);

    assert_eq!(count(&schema, "%"), 0);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_damaged_file_and_a_newer_one_are_refused_by_name() {
    let schema = Schema::new();
    let project = on_postgres(&schema);
    let host = project.up();
    let file = upload(&host, &sample());

    schema.query("DELETE FROM kv WHERE key LIKE 'parts/%/1'").unwrap();
    assert_mentions(refusal(&host, &file, 502, "module_error"), &["damaged", "lf-file:"]);
    schema.query(r#"UPDATE kv SET value = '{"version": 2}' WHERE key LIKE 'documents/%'"#).unwrap();
    assert_mentions(refusal(&host, &file, 502, "module_error"), &["version 2", "upgrade"]);
}

#[test]
fn any_store_keeps_files_in_writes_of_any_size() {
    let project = Project::new().config("core: {files: '@lf/store-files'}\nmaxBodySize: 50kB");
    let host = project.up();

    assert!(open(&host, &upload(&host, &sample())).bytes() == sample());
    assert!(!project.path(".lf/files").exists());
}
