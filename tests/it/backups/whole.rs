//! `lf backup` and `lf restore` give the same project on another machine.

use std::fs::{self, File};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use super::{LISTENS, carries_on, on_postgres, shop};
use crate::harness::postgres::{CORE, KEY, Schema};
use crate::harness::{Process, Project, assert_mentions, assert_omits, unprivileged};
use crate::outbound::peers::Shop;

pub const DEFAULT_KEY: &str = ".local/state/lf-host/key";

/// An empty folder, in a home of its own.
pub fn empty() -> Project {
    Project::in_folder("other")
}

pub fn with_passphrase(project: Project) -> Project {
    project.env("LF_BACKUP_PASSPHRASE", "correct horse")
}

/// Backs up into the home folder, and returns the file's path.
pub fn back_up(project: &Project, flags: &str) -> String {
    let file = project.home().join("backup").display().to_string();
    project.lf(&format!("backup {file} {flags}")).exits(0);
    file
}

/// A project that has a stored connection, whose key is `marked-key`.
pub fn connected(shop: &Shop, config: &str) -> Project {
    let project = shop.project(config);
    project.lf("credential add shop --set api_key=marked-key").exits(0);
    project
}

#[track_caller]
pub fn assert_connected(shop: &Shop, project: &Project) {
    let before = shop.requests().len();
    let call = project.lf(r#"call shop resolveAwait '{"recordId": "o1", "edge": "Notes"}'"#);
    assert!(shop.requests().len() > before, "{call:?}");
    let sent = shop.requests().pop().unwrap().json();
    assert_eq!(sent["credential"]["fields"]["api_key"], "marked-key");
    assert_omits(project.lf("credential list").exits(0).stdout, &["damaged"]);
}

fn is_restored(shop: &Shop, source: Project, target: Project) {
    let (source, target) = (with_passphrase(source), with_passphrase(target));
    let long = "long".repeat(50);
    source.sh(&format!(
        "echo GREETING=hello > .env && mkdir -p bin/empty .git && echo x > .git/config && echo x > bin/{long}
         echo exit > bin/run && chmod 750 bin/run && ln -s {long} bin/link && mkfifo bin/pipe"
    ));
    carries_on(shop, &source, &target, |host| {
        source.write(".lf/externals/shop/notes/a", "the module's own");
        source.sh(
            "echo stored | $LF file put - > ref.json && $LF token create app --module shop > token",
        );
        let file = back_up(&source, "");
        drop(host);
        let restored = target.lf(&format!("restore {file} --json")).exits(0).json();
        assert_eq!((&restored["secrets"], &restored["items"]), (&true.into(), &5.into()));
    });
    for name in [".env", ".lf/api-token", ".lf/externals/shop/notes/a", "bin/link", "lf.yaml"] {
        assert_eq!(target.read(name), source.read(name), "{name}");
    }
    target
        .sh("test -L bin/link -a -d bin/empty -a ! -e .git && test $(stat -c %a bin/run) = 750 &&
         test $($LF file get - < ref.json) = stored && $LF token list | grep -q app");
    target.sh("! find . -name '.lf-restore*' | grep .");
}

#[test]
fn a_running_project_is_restored_on_an_empty_machine() {
    let shop = shop();
    is_restored(&shop, shop.project(LISTENS), empty());
}

#[test]
#[ignore = "needs PostgreSQL"]
fn so_is_one_on_postgres() {
    let (shop, schemas) = (shop(), [Schema::new(), Schema::new()]);
    let target = schemas[1].serve(empty()).env("LF_SECRETS_KEY", "");
    is_restored(&shop, on_postgres(&shop, &schemas[0]), target);
}

#[test]
fn secrets_go_in_only_under_a_passphrase() {
    let shop = shop();
    let source = shop.project("").https().env("LF_SECRETS_KEY_FILE", "the.key");
    source.sh("printf '\\n# hidden-1' >> .lf/secrets.yaml");
    source.write("the.key", KEY);
    source.lf("credential add shop --set api_key=marked-key").exits(0);
    source.sh(
        "echo A=hidden-2 > vars && ln -s vars .env && echo A=hidden-3 > externals/shop/.env.local
         echo hidden-4 > .lf/db.key && echo A= > .env.example",
    );

    let done = source.lf("backup plain.tar").exits(0);

    assert_mentions(
        done.stderr,
        &["without a passphrase", ".lf/secrets.yaml", "key.pem", "the.key"],
    );
    let bytes = String::from_utf8_lossy(&fs::read(source.path("plain.tar")).unwrap()).into_owned();
    let token = source.read(".lf/api-token");
    assert_omits(&bytes, &["hidden-", "marked-key", "PRIVATE KEY", KEY, &token]);
    assert_mentions(bytes, &["project/.env.example", "project/cert.pem"]);

    let (source, target) = (with_passphrase(source), with_passphrase(empty()));
    target.lf(&format!("restore {}", back_up(&source, ""))).exits(0);
    for name in [".env", ".lf/db.key", ".lf/secrets.yaml", "externals/shop/.env.local", "key.pem"] {
        assert_eq!(target.read(name), source.read(name), "{name}");
    }
    assert_eq!(fs::read_to_string(target.home().join(DEFAULT_KEY)).unwrap().trim(), KEY);
    assert!(!target.path("plain.tar").exists());
}

#[test]
fn a_backup_without_its_key_opens_once_the_key_is_given() {
    let (shop, target) = (shop(), empty());
    let source = connected(&shop, "");
    let script = format!("$LF backup - --config {} | $LF restore -", source.path("").display());

    let done = Process::spawn(&mut target.shell(&script)).wait();

    assert_mentions(done.exits(0).stderr, &["had no passphrase", "is missing"]);
    let key = fs::read_to_string(source.home().join(DEFAULT_KEY)).unwrap();
    let target = target.secrets(&source.read(".lf/secrets.yaml"));
    assert_connected(&shop, &target.env("LF_SECRETS_KEY", &key));
}

#[test]
fn a_machine_keeps_its_own_key() {
    let shop = shop();
    let (source, target) = (with_passphrase(connected(&shop, "")), with_passphrase(empty()));
    target.sh(&format!("mkdir -p ~/.local/state/lf-host && echo {KEY} > ~/{DEFAULT_KEY}"));

    target.lf(&format!("restore {} --replace", back_up(&source, ""))).exits(0);

    assert_eq!(fs::read_to_string(target.home().join(DEFAULT_KEY)).unwrap().trim(), KEY);
    assert_connected(&shop, &target);
}

#[test]
fn a_linked_module_is_copied_and_an_excluded_path_is_not() {
    let (source, target) = (Project::new().bundled(), empty());
    source.sh("mv externals/text ~/text && ln -s ~/text externals/text && ln -s ~ home
         mkdir -p externals/text/cache && touch externals/text/cache/a");

    target.lf(&format!("restore {} new/shop", back_up(&source, "--exclude '**/cache'"))).exits(0);

    target.sh("cd new/shop && test -L home -a ! -L externals/text -a ! -e externals/text/cache && $LF check");
}

#[test]
fn a_warning_names_a_key_in_the_environment_and_a_state_folder_behind_a_link() {
    let project = Project::new().env("LF_SECRETS_KEY", KEY);
    project.sh("mkdir -p .lf/processes ~/other-disk && ln -s ~/other-disk .lf/processes/db");

    let done = project.lf("backup plain.tar").exits(0);

    assert_mentions(done.stderr, &["LF_SECRETS_KEY", "other-disk"]);
}

#[test]
fn a_hosts_own_working_files_are_not_taken_for_secrets() {
    let project = Project::new().bundled();
    let _host = project.up();

    let done = project.lf("backup plain.tar").exits(0);

    assert_eq!(done.stderr.matches(".lf/").count(), 1, "{}", done.stderr);
    assert_mentions(done.stderr, &[".lf/api-token"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_restore_says_that_it_has_reached_a_database_that_is_in_use() {
    let schema = Schema::new();
    let source = schema.serve(Project::new().config(CORE));
    source.sh("echo stored | $LF file put -");

    let refusal = schema.serve(empty()).lf(&format!("restore {}", back_up(&source, ""))).exits(1);

    assert_mentions(refusal.stderr, &["name a database", "not empty"]);
}

#[test]
fn replacing_leaves_no_kind_of_state_that_came_after_the_backup() {
    let project = Project::new();
    let file = back_up(&project, "");
    project.sh("echo too-recent | $LF file put -");
    project.write(".lf/externals/shop/cursor", "too-recent");

    project.lf(&format!("restore {file} --replace")).exits(0);

    project.sh("! grep -r too-recent .lf");
}

/// `first` is always written before `second`, and a large file is read between the two.
#[test]
fn a_folder_that_is_being_written_is_copied_as_of_one_instant_or_with_a_warning() {
    let (source, target, is_done) = (Project::new(), empty(), AtomicBool::new(false));
    let folder = ".lf/externals/busy";
    source.write(&format!("{folder}/middle"), &"x".repeat(200_000));
    let files =
        ["first", "second"].map(|name| File::create(source.path(folder).join(name)).unwrap());
    let count = || {
        for number in (0_u64..).take_while(|_| !is_done.load(Ordering::Relaxed)) {
            files
                .iter()
                .for_each(|file| file.write_all_at(format!("{number:020}").as_bytes(), 0).unwrap());
        }
    };

    let done = thread::scope(|scope| {
        scope.spawn(count);
        let done = source.lf(&format!("backup {}", target.home().join("backup").display()));
        is_done.store(true, Ordering::Relaxed);
        done.exits(0)
    });

    target.lf("restore ../home/backup").exits(0);
    let read = |name| target.read(&format!("{folder}/{name}")).parse::<u64>().unwrap();
    let is_one_instant = matches!(read("first").checked_sub(read("second")), Some(0 | 1));
    assert!(is_one_instant || done.stderr.contains("kept changing"), "{}", done.stderr);
}

#[test]
#[ignore = "needs age, tar and script"]
fn age_and_tar_open_a_backup_and_lf_opens_what_age_has_encrypted() {
    let (source, target) = (connected(&shop(), ""), empty());
    source.write("phrase", "\u{feff}correct horse\r\n");
    let file = back_up(&source, "--passphrase-file phrase");
    // `age` takes a passphrase only from a terminal.
    let age = |args: &str, typed: &str| {
        let process = Process::spawn(target.program("script").args([
            "-qec",
            &format!("age {args}"),
            "/dev/null",
        ]));
        process.feed(typed).wait().exits(0);
    };

    age(&format!("--decrypt -o ../home/plain {file}"), "correct horse\n");
    target.sh(
        r#"cd && tar -xf plain && test -f project/lf.yaml -a -f state/api-token -a -f store.jsonl &&
         test "$(head -c -1536 plain | sha256sum)" = "$(cat lf-backup.sha256)  -""#,
    );
    let read = |project: &Project, name| fs::read_to_string(project.home().join(name)).unwrap();
    assert_eq!(read(&target, "key"), read(&source, DEFAULT_KEY));

    age("--passphrase -o ../home/again ../home/plain", "other\nother\n");
    target.env("LF_BACKUP_PASSPHRASE", "other").lf("restore ../home/again").exits(0);
}

#[test]
#[ignore = "needs root"]
fn root_leaves_files_that_the_owner_of_the_state_folder_can_open() {
    let (shop, user) = (shop(), unprivileged());
    let source = with_passphrase(connected(&shop, ""));
    source.sh("umask 077 && echo A=1 > .env");
    let target = with_passphrase(empty()).env("LF_STATE_DIR", "../home/state");
    let target = target
        .env("LF_SECRETS_KEY_FILE", "../home/keys/key")
        .env("LF_SECRETS_FILE", "secrets.yaml");
    target.sh(&format!("chmod 755 .. . ~ && install -d -m 700 -o {user} -g {user} ~/state"));

    target.lf(&format!("restore {}", back_up(&source, ""))).exits(0);
    target.sh("rm ~/state/state.db-* ~/state/host.json -f && $LF backup ../home/again && $LF secrets rotate");

    target.sh(&format!("! find ~/state ~/keys ! -user {user} | grep ."));
    for name in [".env", "secrets.yaml"] {
        let found = target.path(name).metadata().unwrap();
        assert_eq!((found.uid(), found.gid(), found.mode() & 0o777), (0, user, 0o640), "{name}");
    }
    assert_connected(&shop, &target);
}
