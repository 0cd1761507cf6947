//! Stored files are streamed, listed and deleted, and only those that nothing can reach go unasked.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::{open, refusal, sample, try_upload, upload};
use crate::harness::{Client, Pending, Process, Project, assert_mentions, eventually, procfs};
use crate::outbound::peers::{Gate, Shop, ok};
use crate::outbound::{emit, get, wait_for_receipts};

/// Every file below `path`.
fn files_in(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flatten().flat_map(|entry| files_in(&entry.path())).collect(),
        Err(_) => Vec::from_iter(path.is_file().then(|| path.to_owned())),
    }
}

fn on_disk(project: &Project) -> Vec<PathBuf> {
    let mut files = files_in(&project.path(".lf/files"));
    files.sort();
    files
}

/// Sends the first half of an upload of [`sample`] twice over, and waits until some is on disk.
fn begin_upload(project: &Project, host: &Client) -> Pending {
    let (before, framing) = (on_disk(project), format!("content-length: {}", 2 * sample().len()));
    let pending = host.begin("POST", "/v1/files?name=a", &framing).write(sample());
    let is_draft = |path: &PathBuf| {
        !before.contains(path) && path.metadata().is_ok_and(|file| file.len() > 1000)
    };
    eventually("a part is on disk", || on_disk(project).iter().any(is_draft));
    pending
}

/// A module whose plugin `make` returns `files` once `gate` is open.
fn maker(files: Value, gate: &Gate) -> Shop {
    let plugins =
        json!({"package": "@test/shop", "plugins": [{"name": "make", "spec": {"args": []}}]});
    let shop =
        Shop::new(json!({"kind": "adapter", "methods": ["invokePlugin"], "plugins": plugins}));
    let gate = gate.clone();
    shop.on("invokePlugin", move |_, _| {
        gate.wait();
        ok(json!({"files": files}))
    });
    shop
}

fn make(host: &Client, query: &str) -> Pending {
    host.start_call(&format!("shop{query}"), "invokePlugin", json!({"name": "make", "config": {}}))
}

#[test]
fn a_file_larger_than_any_body_passes_in_flat_memory() {
    const SIZE: u64 = 300 << 20;
    let project = Project::new();
    File::create(project.path("large")).unwrap().set_len(SIZE).unwrap();
    let host = project.up();

    // The limit is on each command's heap.
    let script =
        "ulimit -d 150000; cat large | $LF file put - | tee ref | $LF file get - | cmp - large";
    Process::spawn(&mut project.shell(script)).wait().exits(0);

    let mut opened = open(&host, &serde_json::from_str(&project.read("ref")).unwrap());
    assert_eq!(io::copy(&mut opened.body, &mut io::sink()).unwrap(), SIZE);
    let peak = procfs::peak_memory(host.process.pid());
    assert!(peak < 150 << 20, "{peak} bytes");
}

#[test]
fn a_files_module_takes_a_file_larger_than_a_body() {
    let project = Project::new().config("core: {files: docs}\nmaxBodySize: 50kB");
    let project = project.module("docs", "kind: core\nmodule: '@lf/local-files'");
    let host = project.up();

    assert!(open(&host, &upload(&host, &sample())).bytes() == sample());
}

#[test]
fn a_file_over_the_limit_is_refused_and_leaves_nothing() {
    let project = Project::new().config("maxFileSize: 500kB");
    let host = project.up();
    File::create(project.path("large")).unwrap().set_len(1 << 40).unwrap();

    let announced = host.begin("POST", "/v1/files?name=a", "content-length: 500001");
    assert_mentions(announced.response().expect(413).body, &["maxFileSize"]);
    for path in ["large", "/dev/zero"] {
        assert_mentions(project.lf(&format!("file put {path}")).exits(1).stderr, &["maxFileSize"]);
    }

    assert!(on_disk(&project).is_empty());
    upload(&host, &[0; 500_000]);
}

#[test]
fn files_are_listed_and_deleted_with_a_host_and_without() {
    let project = Project::new();
    project.write("a.txt", "hello");
    for with_host in [false, true] {
        let _host = with_host.then(|| project.up());
        let [one, two] = [(); 2].map(|()| project.lf("file put a.txt").exits(0).json());
        let uri = one["source"]["objectUri"].as_str().unwrap();
        assert_mentions(project.lf("file list").exits(0).stdout, &["a.txt", uri]);

        project.lf(&format!("file delete {uri}")).exits(0);

        let listed = project.lf("file list --json").exits(0).json();
        assert_eq!((listed.as_array().unwrap().len(), &listed[0]["ref"]), (1, &two));
        assert_mentions(
            project.lf(&format!("file delete {uri}")).exits(1).stderr,
            &["no such file"],
        );
        project.lf(&format!("file delete '{two}'")).exits(0);
        assert!(on_disk(&project).is_empty());
    }
}

#[test]
fn the_routes_page_the_list_and_delete_only_stored_files() {
    let project = Project::new();
    let host = project.up();
    let files = [b"1", b"2", b"3"].map(|bytes| upload(&host, bytes));
    let delete =
        |file: &Value| host.request("POST", "/v1/files/delete", &json!({"ref": file}).to_string());

    let first = get(&host, "/v1/files?limit=2");
    let rest = get(&host, &format!("/v1/files?after={}", first["next"].as_str().unwrap()));
    let listed = [&first["files"][0], &first["files"][1], &rest["files"][0]];
    assert!(files.iter().all(|file| listed.iter().any(|entry| entry["ref"] == *file)));
    assert_eq!(rest.get("next"), None);

    delete(&files[0]).expect(200);
    delete(&files[0]).expect(404);
    refusal(&host, &files[0], 404, "not_found");
    delete(&json!({"source": {"ownerAdapterType": "crm", "handle": "1"}})).expect(400);
}

#[test]
fn one_command_pipes_a_file_into_another_with_no_host() {
    let project = Project::new();
    fs::write(project.path("a"), sample()).unwrap();
    let script = "$LF file put a | $LF file get - | $LF file put - | $LF file get - | cmp - a";
    Process::spawn(&mut project.shell(script)).wait().exits(0);
}

#[test]
fn a_partial_upload_goes_when_its_sender_leaves_or_after_a_crash() {
    let project = Project::new();
    let host = project.up();
    let file = upload(&host, b"kept");
    let kept = on_disk(&project);

    drop(begin_upload(&project, &host));
    eventually("the part is deleted", || on_disk(&project) == kept);

    let _pending = begin_upload(&project, &host);
    assert_eq!(get(&host, "/v1/files")["files"].as_array().unwrap().len(), 1);
    let host = host.crash(&project);
    eventually("the part is swept", || on_disk(&project) == kept);
    assert_eq!(open(&host, &file).bytes(), b"kept");
}

#[test]
fn a_sweep_spares_another_hosts_upload() {
    let (ours, theirs) = (Project::new(), Project::new());
    let host = ours.up();
    let pending = begin_upload(&ours, &host);
    theirs.lf("file list").exits(0);
    std::os::unix::fs::symlink(ours.path(".lf/files"), theirs.path(".lf/files")).unwrap();

    theirs.lf("file list").exits(0);

    let file = pending.write(sample()).response().expect(200).json();
    assert!(open(&host, &file).bytes() == sample().repeat(2));
}

#[test]
fn a_document_without_a_label_is_listed_and_kept_and_a_temporary_file_is_swept() {
    let project = Project::new();
    let file = upload(&project.up(), b"old");
    let [document, label] = &on_disk(&project)[..] else { panic!("not two files") };
    fs::remove_file(label).unwrap();
    fs::write(document.with_file_name(".tmpAb12Cd"), "half").unwrap();

    let host = project.up();

    eventually("it is swept", || on_disk(&project) == std::slice::from_ref(document));
    let listed = get(&host, "/v1/files")["files"][0]["ref"].take();
    assert_eq!(listed, json!({"__brand": "FileRef", "size": 3, "source": file["source"]}));
    assert_eq!(open(&host, &listed).bytes(), b"old");
}

#[test]
fn the_files_of_a_result_that_fails_are_not_kept() {
    let gate = Gate::default();
    gate.open();
    let shop = maker(json!({"good": {"base64": "aGk="}, "bad": {"base64": "!"}}), &gate);
    let project = shop.project("");
    let host = project.up();

    make(&host, "").response().error("invalid_result");

    eventually("they are deleted", || on_disk(&project).is_empty());
}

#[test]
fn the_files_of_a_call_whose_caller_has_left_are_not_kept() {
    let gate = Gate::default();
    let shop = maker(json!({"good": {"base64": "aGk="}}), &gate);
    let project = shop.project("");
    let host = project.up();
    eventually("a call is sent", || {
        make(&host, "?timeout=200ms").response().error("timeout")["dispatched"] == true
    });

    gate.open();

    // Only a file makes the folder.
    eventually("the file is stored", || project.path(".lf/files").exists());
    let kept = make(&host, "").response().result()["data"]["good"].take();
    let (_, id) = kept["source"]["objectUri"].as_str().unwrap().rsplit_once('/').unwrap();
    let is_kept = |path: &PathBuf| path.to_string_lossy().contains(id);
    eventually("only the delivered file is left", || on_disk(&project).iter().all(is_kept));
    assert_eq!(open(&host, &kept).bytes(), b"hi");
}

#[test]
fn the_files_of_a_plugin_that_a_listen_fires_are_not_stored() {
    let gate = Gate::default();
    gate.open();
    let shop = maker(json!({"good": {"base64": "aGk="}}), &gate);
    let project =
        shop.project("listens: {all: {module: shop, fire: {module: shop, plugin: make}}}");
    let host = project.up();

    emit(&host, [1]);

    wait_for_receipts(&host, 1, "done", "all");
    assert!(on_disk(&project).is_empty());
}

#[test]
fn a_slot_with_only_the_required_methods_takes_whole_files_and_refuses_the_rest_by_name() {
    let methods = ["files.put", "files.owns", "files.open"];
    let manifest = json!({"kind": "core", "name": "docs", "slot": "files", "methods": methods});
    let project = Project::new().config("core: {files: docs}\nmaxBodySize: 10kB");
    let project = project.rogue_with("docs", &[&format!("manifest={manifest}")], "kind: core");
    let file = json!({"__brand": "FileRef", "source": {"store": "document", "objectUri": "u"}});
    for (method, result) in
        methods.iter().zip([file.clone(), json!(true), json!({"bytes": "aGk="})])
    {
        project.rogues.script("docs", method, ok(result));
    }
    let host = project.up();

    assert_eq!(open(&host, &upload(&host, b"hi")).bytes(), b"hi");
    assert_mentions(&project.rogues.asked("docs", "files.put")[0], &["aGk="]);

    let large = try_upload(&host, "a", &[0; 10_001]).expect(413);
    assert_mentions(large.body, &["files.begin", "maxBodySize"]);
    assert_mentions(host.request("GET", "/v1/files", "").expect(501).body, &["files.list"]);
    assert_mentions(project.lf("file delete u").exits(1).stderr, &["files.delete"]);
}
