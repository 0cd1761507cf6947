//! How `@lf/local-files` keeps its folder.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use lf_protocol::CallError;
use lf_protocol::methods::FileRef;
use lf_protocol::slots::*;
use serde_json::json;

use super::{Served, wait};
use crate::harness::{Project, assert_mentions};

both_ways! {
    a_tenant_is_no_path,
    only_the_last_component_of_a_name_is_kept,
    a_uri_is_no_path,
    a_newer_layout_is_refused_by_name,
    the_folder_is_private_and_made_on_first_need,
    a_folder_that_cannot_be_made_is_named_and_tried_again,
    documents_outlive_whoever_put_them,
}

/// A case is given the slot, and the folder that it keeps.
fn in_process(case: fn(&dyn Files, &Path)) {
    let folder = Project::in_folder("empty");
    case(&*lf_local_files::files(folder.path("files")), &folder.path("files"));
}

fn over_a_socket(case: fn(&dyn Files, &Path)) {
    let folder = Project::in_folder("empty").env("MODULE_STATE_DIR", ".");
    case(&Served::start(&folder, "@lf/local-files", "a"), &folder.path("files"));
}

fn put(files: &dyn Files, tenant: &str, name: &str, bytes: &[u8]) -> Result<FileRef, CallError> {
    let (tenant, name, content_type) = (tenant.into(), name.into(), "application/pdf".into());
    wait(files.put(PutFile { tenant, name, content_type, bytes: Bytes::copy_from_slice(bytes) }))
}

/// Puts a document, and gives its URI.
fn keep(files: &dyn Files, tenant: &str, bytes: &[u8]) -> String {
    put(files, tenant, "a.pdf", bytes).unwrap().source["objectUri"].as_str().unwrap().into()
}

fn owns(files: &dyn Files, uri: &str, tenant: &str) -> Result<bool, CallError> {
    wait(files.owns(OwnsFile { object_uri: uri.into(), tenant: tenant.into() }))
}

fn open(files: &dyn Files, uri: &str) -> Result<Bytes, CallError> {
    wait(files.open(OpenFile { object_uri: uri.into() })).map(|opened| opened.bytes)
}

/// `path`, and everything below it.
fn tree(path: &Path) -> Vec<PathBuf> {
    let below =
        fs::read_dir(path).into_iter().flatten().flat_map(|entry| tree(&entry.unwrap().path()));
    [path.to_owned()].into_iter().chain(below).collect()
}

fn a_tenant_is_no_path(files: &dyn Files, _: &Path) {
    let tenants = ["ours", "ours/", "", "../theirs"];
    for (owner, uri) in tenants.map(|owner| (owner, keep(files, owner, b"x"))) {
        for tenant in tenants {
            assert_eq!(owns(files, &uri, tenant).unwrap(), tenant == owner, "{tenant}, {owner}");
        }
    }
}

fn only_the_last_component_of_a_name_is_kept(files: &dyn Files, _: &Path) {
    for (given, kept) in [
        ("../../q1/Résumé 2.pdf", "Résumé 2.pdf"),
        (r"C:\scans\a.pdf", "a.pdf"),
        ("scans/", "scans"),
        (".env", ".env"),
        ("scans/..", "file"),
        ("", "file"),
    ] {
        assert_eq!(put(files, "ours", given, b"x").unwrap().name.unwrap(), kept);
    }
}

fn a_uri_is_no_path(files: &dyn Files, folder: &Path) {
    let given = keep(files, "ours", b"x");
    let (owner, id) = given.rsplit_once('/').unwrap();
    let beside = folder.with_file_name("beside");
    fs::write(&beside, "not a document").unwrap();

    for uri in [
        format!("{owner}/{}", "0".repeat(id.len())),
        format!("{owner}/../../../beside"),
        format!("{owner}/{}", beside.display()),
        format!("{given}/"),
        format!("{given}\0"),
        format!("file://{}", beside.display()),
        beside.display().to_string(),
        owner.into(),
        String::new(),
    ] {
        assert!(!owns(files, &uri, "ours").unwrap(), "{uri}");
        assert_eq!(open(files, &uri).unwrap_err().code, "bad_request", "{uri}");
    }
}

fn a_newer_layout_is_refused_by_name(files: &dyn Files, _: &Path) {
    let newer = keep(files, "ours", b"x").replacen(":v1/", ":v2/", 1);

    for error in [owns(files, &newer, "ours").unwrap_err(), open(files, &newer).unwrap_err()] {
        assert_mentions(error.message, &["layout 2", "upgrade"]);
    }
}

fn the_folder_is_private_and_made_on_first_need(files: &dyn Files, folder: &Path) {
    let absent = format!("lf-file:v1/{}/{}", "0".repeat(64), "0".repeat(32));
    assert_mentions(open(files, &absent).unwrap_err().message, &["no such document"]);
    assert!(!folder.exists());

    keep(files, "ours", b"x");

    let mode = |path: &PathBuf| path.metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!(
        tree(folder).iter().map(mode).collect::<Vec<_>>(),
        [0o700, 0o700, 0o700, 0o600, 0o600]
    );
}

fn a_folder_that_cannot_be_made_is_named_and_tried_again(files: &dyn Files, folder: &Path) {
    fs::write(folder, "in the way").unwrap();
    let error = put(files, "ours", "a.pdf", b"x").unwrap_err();
    assert_eq!(error.code, "module_error");
    assert_mentions(error.message, &["cannot keep", "/files"]);

    fs::remove_file(folder).unwrap();
    assert_eq!(open(files, &keep(files, "ours", b"x")).unwrap(), "x");
}

fn documents_outlive_whoever_put_them(files: &dyn Files, folder: &Path) {
    let uri = keep(files, "ours", b"kept");

    let next = lf_local_files::files(folder.into());
    assert!(owns(&*next, &uri, "ours").unwrap());
    assert_eq!(open(&*next, &uri).unwrap(), "kept");
}

#[test]
fn a_served_instance_refuses_bad_requests_and_says_when_it_has_no_folder() {
    let folder = Project::in_folder("empty");
    let served = Served::start(&folder, "@lf/local-files", "a");

    let params = json!({"tenant": "ours", "name": "a", "contentType": "a/b", "bytes": "no!"});
    let error = served.send("files.put", &params).unwrap_err();
    assert_eq!(error.code, "bad_request");
    assert_mentions(error.message, &["bytes", "base64"]);
    assert_mentions(put(&served, "ours", "a", b"x").unwrap_err().message, &["MODULE_STATE_DIR"]);

    let huge = format!("content-length: {}", (172 << 20) + 1);
    assert_mentions(
        served.client.begin("POST", "/", &huge).response().expect(413).body,
        &["172 MiB"],
    );
}
