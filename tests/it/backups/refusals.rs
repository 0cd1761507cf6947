//! A restore that is refused, or that fails, changes nothing.

use std::fs;

use tar::{Builder, EntryType, Header};

use super::whole::{back_up, empty, with_passphrase};
use crate::harness::{Process, Project, assert_mentions};

/// A project that has a key in its store, a module's file and a file of its own, all with `value`.
pub fn holding(value: &str) -> Project {
    let project = Project::new().bundled();
    project.lf(&format!("kv set text k {value}")).exits(0);
    project.write(&format!(".lf/externals/text/{value}"), value);
    project.write("externals/text/note", value);
    project
}

#[track_caller]
pub fn assert_holds(project: &Project, value: &str) {
    assert_eq!(project.lf("kv get text k").exits(0).stdout.trim(), value);
    assert_eq!(project.read("externals/text/note"), value);
    project.sh(&format!("test \"$(ls .lf/externals/text)\" = {value}"));
}

/// The names in the project's folder and its home.
fn names(project: &Project) -> String {
    let mut find = project.shell("find . ~ ! -name 'state.db-*' | sort");
    Process::spawn(&mut find).wait().exits(0).stdout
}

#[track_caller]
fn assert_refused(target: &Project, bytes: &[u8], flaw: &str) {
    let file = target.runtime_folder().join("backup");
    fs::write(&file, bytes).unwrap();
    let before = names(target);
    let refusal = target.lf(&format!("restore {} new/shop", file.display())).exits(1).stderr;
    assert_mentions(refusal, &["nothing was restored", flaw]);
    assert_eq!(names(target), before);
}

fn replaced(bytes: &[u8], from: &str, to: &str) -> Vec<u8> {
    let at = bytes.windows(from.len()).position(|found| found == from.as_bytes()).unwrap();
    [&bytes[..at], to.as_bytes(), &bytes[at + from.len()..]].concat()
}

#[test]
fn a_file_that_is_cut_short_altered_or_newer_is_refused() {
    let (source, target) = (holding("1"), empty());
    let whole = fs::read(back_up(&source, "")).unwrap();
    for length in (256..whole.len()).step_by(256).chain([whole.len() - 1]) {
        assert_refused(&target, &whole[..length], "cut short");
    }
    assert_refused(&target, b"", "not a file from `lf backup`");
    assert_refused(&target, source.lf("store export").stdout.as_bytes(), "`lf store import`");
    assert_refused(&target, &replaced(&whole, r#""version":1"#, r#""version":2"#), "version 2");
    assert_refused(&target, &replaced(&whole, "listen:", "listed:"), "has been changed");
    assert_refused(&target, &replaced(&whole, "project/lf", "project/lg"), "damaged");
    assert_refused(&target, &whole.repeat(2), "past its end");
}

#[test]
fn so_is_an_encrypted_one_and_a_wrong_passphrase() {
    let source = with_passphrase(Project::new());
    source.write("large", &"x".repeat(200_000));
    let (file, target) = (back_up(&source, ""), with_passphrase(empty()));
    let mut whole = fs::read(&file).unwrap();
    assert_refused(&target, &whole[..40], "cut short");
    assert_refused(&target, &whole[..whole.len() - 1], "cut short");
    assert_refused(&empty().env("LF_BACKUP_PASSPHRASE", "other"), &whole, "passphrase is wrong");
    whole[100_000] ^= 1;
    assert_refused(&target, &whole, "damaged");

    assert_mentions(empty().lf(&format!("restore {file}")).exits(2).stderr, &["--passphrase-file"]);
    let blank = source.env("LF_BACKUP_PASSPHRASE", "").lf("backup plain").exits(2);
    assert_mentions(blank.stderr, &["no passphrase in LF_BACKUP_PASSPHRASE"]);
}

#[test]
fn a_path_that_leaves_its_folder_is_refused() {
    let (source, target) = (Project::new(), empty());
    let manifest = fs::read(back_up(&source, "")).unwrap()[..1024].to_vec();
    let home = target.home().display().to_string();
    let (file, folder, link) = (EntryType::Regular, EntryType::Directory, EntryType::Symlink);
    let cases: [&[(EntryType, &str)]; 8] = [
        &[(file, "../out")],
        &[(file, "project/../../out")],
        &[(file, &format!("{home}/out"))],
        &[(link, "project/link"), (file, "project/link/out")],
        &[(link, "state"), (file, "state/out")],
        &[(link, "key")],
        &[(EntryType::Link, "project/hard")],
        &[(EntryType::Fifo, "project/pipe")],
    ];
    for entries in cases {
        let mut tar = Builder::new(manifest.clone());
        for (kind, name) in [(folder, "project")].iter().chain(entries) {
            let mut header = Header::new_gnu();
            header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
            header.set_entry_type(*kind);
            header.set_link_name(&home).unwrap();
            header.set_mode(0o700);
            header.set_size(0);
            header.set_cksum();
            tar.append(&header, &[][..]).unwrap();
        }
        assert_refused(&target, &tar.into_inner().unwrap(), "that lf never writes");
    }
}

#[test]
fn a_project_that_fails_to_load_is_taken_away_again() {
    let source = Project::new().config("publicUrl: ${URL}").env("URL", "https://lf.example");
    assert_refused(&empty(), &fs::read(back_up(&source, "")).unwrap(), "URL");
}

#[test]
fn nothing_is_overwritten_unasked_or_under_a_host() {
    let (source, target) = (holding("1"), holding("2"));
    let restore = format!("restore {}", back_up(&source, ""));
    target.write("externals/text/extra", "mine");

    assert_mentions(target.lf(&restore).exits(1).stderr, &["externals/text/note", "--replace"]);
    let host = target.up();
    assert_mentions(
        target.lf(&format!("{restore} --replace")).exits(1).stderr,
        &["every host stopped"],
    );
    target.lf("down").exits(0);
    drop(host);
    assert_holds(&target, "2");
    assert!(!names(&target).contains(".lf-restore"));

    // Now only the store is in the way, and it is the last to be reached.
    target.sh("rm -r externals/text/note .lf/externals .lf/limiter.jsonl .lf/team -f");
    assert_mentions(target.lf(&restore).exits(1).stderr, &["store is not empty"]);
    assert!(!target.path("externals/text/note").exists());

    target.write(".lf/externals/text/stale", "");
    target.lf(&format!("{restore} --replace")).exits(0);
    assert_holds(&target, "1");
    assert_eq!(target.read("externals/text/extra"), "mine");
}
