//! The default key file, and moving a key there from where version 0.1.0 kept it.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use crate::at_rest::rotate;
use crate::connections_using::{ALICE, shop};
use crate::harness::{Project, assert_mentions, in_parallel};

const KEY: &str = "a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1\n";
const OTHER: &str = "b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2\n";

/// A project whose store is encrypted with `KEY`, and which has no key file.
fn encrypted() -> Project {
    let project = shop(&[ALICE]).env("LF_SECRETS_KEY", KEY);
    rotate(&project.up(), "shop");
    project.env("LF_SECRETS_KEY", "")
}

/// The former key file and the default one.
fn files(project: &Project) -> (PathBuf, PathBuf) {
    (project.home().join(".config/lf/key"), project.home().join(".local/state/lf-host/key"))
}

fn write(path: &Path, text: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
}

fn read(path: &Path) -> Option<String> {
    fs::read_to_string(path).ok()
}

/// Returns the host's log.
#[track_caller]
fn assert_opens(project: &Project) -> String {
    let host = project.up();
    assert_eq!(host.credential_of("shop")["key"], "a-rotated-key");
    host.process.stderr()
}

#[test]
fn a_former_key_is_moved_to_a_private_folder_and_the_file_managers_files_stay() {
    let project = encrypted();
    let (former, file) = files(&project);
    write(&former, KEY);
    write(&former.with_file_name("lfrc"), "set hidden");

    assert_opens(&project);

    assert_eq!((read(&former), read(&file)), (None, Some(KEY.into())));
    assert!(former.with_file_name("lfrc").exists());
    let mode = |path: &Path| path.metadata().unwrap().mode() & 0o777;
    assert_eq!([mode(&file), mode(file.parent().unwrap())], [0o600, 0o700]);
    assert_opens(&project);
}

#[test]
fn a_move_that_was_cut_short_is_finished() {
    let project = encrypted();
    let (former, file) = files(&project);
    write(&former, KEY);
    write(&file, KEY);

    assert_opens(&project);

    assert_eq!((read(&former), read(&file)), (None, Some(KEY.into())));
}

#[test]
fn keys_that_differ_are_both_kept_and_each_opens_its_store() {
    let project = encrypted();
    let (former, file) = files(&project);
    for (old, new) in [(KEY, OTHER), (OTHER, KEY), ("map k up", KEY)] {
        write(&former, old);
        write(&file, new);

        assert_opens(&project);

        assert_eq!((read(&former), read(&file)), (Some(old.into()), Some(new.into())));
    }
}

#[test]
fn hosts_that_start_together_move_one_key() {
    let home = Project::new();
    let projects = [(); 4].map(|()| encrypted().env("HOME", home.home().to_str().unwrap()));
    let (former, file) = files(&home);
    write(&former, KEY);

    in_parallel(projects.len(), |index| assert_opens(&projects[index]));

    assert_eq!((read(&former), read(&file)), (None, Some(KEY.into())));
    assert_eq!(file.parent().unwrap().read_dir().unwrap().count(), 1);
}

#[test]
fn a_key_leaves_a_linked_folder_and_the_target_of_a_linked_key_is_named() {
    let project = encrypted();
    let (former, file) = files(&project);
    let (folder, published) = (former.parent().unwrap(), project.home().join("dotfiles/lf/key"));
    write(&published, KEY);
    fs::create_dir_all(folder.parent().unwrap()).unwrap();
    symlink(published.parent().unwrap(), folder).unwrap();

    assert_opens(&project);
    assert!(folder.is_symlink() && !published.exists());

    fs::remove_file(folder).unwrap();
    fs::create_dir(folder).unwrap();
    fs::rename(&file, &published).unwrap();
    symlink(&published, &former).unwrap();

    assert_mentions(assert_opens(&project), &["dotfiles/lf/key"]);
    assert!(!former.is_symlink() && !file.is_symlink() && published.exists());
}

#[test]
fn a_former_key_that_the_default_file_links_to_is_not_deleted() {
    let project = encrypted();
    let (former, file) = files(&project);
    write(&former, KEY);
    fs::create_dir_all(file.parent().unwrap()).unwrap();
    symlink(&former, &file).unwrap();

    assert_opens(&project);

    assert_eq!(read(&file), Some(KEY.into()));
}

#[test]
fn a_key_that_cannot_be_moved_or_deleted_still_opens_the_store() {
    let project = encrypted();
    let (former, file) = files(&project);
    write(&former, KEY);
    let obstacle = project.home().join(".local");
    write(&obstacle, "");

    assert_mentions(assert_opens(&project), &["cannot move the encryption key"]);
    assert_eq!(read(&former), Some(KEY.into()));

    fs::remove_file(obstacle).unwrap();
    let chmod = |mode| fs::set_permissions(former.parent().unwrap(), Permissions::from_mode(mode));
    chmod(0o500).unwrap();
    assert_opens(&project);
    chmod(0o700).unwrap();
    assert_eq!(read(&file), Some(KEY.into()));
}

#[test]
#[cfg(target_os = "linux")]
fn a_key_moves_to_another_file_system() {
    let state = tempfile::tempdir_in("/dev/shm").unwrap();
    let project = encrypted().env("XDG_STATE_HOME", state.path().to_str().unwrap());
    let (former, _) = files(&project);
    write(&former, KEY);

    assert_opens(&project);

    assert_eq!((read(&former), read(&state.path().join("lf-host/key"))), (None, Some(KEY.into())));
}

#[test]
fn the_key_of_a_service_that_names_no_other_folder_stays_in_its_state_directory() {
    let project = encrypted();
    let state = project.home().join("var-lib-lf");
    let project = (project.env("STATE_DIRECTORY", state.to_str().unwrap()))
        .env("XDG_CONFIG_HOME", state.join("config").to_str().unwrap());
    write(&state.join("config/lf/key"), KEY);

    assert_opens(&project);

    assert_eq!(read(&state.join("lf-host/key")), Some(KEY.into()));
}

#[test]
fn the_key_of_the_system_service_leaves_its_state_directory() {
    for former in ["lf/config/lf/key", "lf/lf-host/key"] {
        let project = encrypted();
        let lib = project.home().join("var/lib");
        let at = |name: &str| lib.join(name).display().to_string();
        let project = (project.env("STATE_DIRECTORY", &[at("lf"), at("lf-host")].join(":")))
            .env("XDG_STATE_HOME", &at(""))
            .env("XDG_CONFIG_HOME", &at("lf/config"));
        write(&lib.join(former), KEY);

        assert_opens(&project);

        assert_eq!(read(&lib.join("lf-host/key")), Some(KEY.into()));
        assert_eq!(read(&lib.join(former)), None);
    }
}

#[test]
fn a_backup_and_a_restore_use_the_key_of_the_system_service() {
    let project = encrypted().env("LF_BACKUP_PASSPHRASE", "open sesame");
    let (lib, bin) = (project.home().join("var/lib"), project.home().join("bin"));
    let key = lib.join("lf-host/key");
    write(&key, KEY);
    let (root, lib) = (project.path(""), lib.display());
    let unit = format!(
        "User=$(id -un)\nWorkingDirectory={}\nEnvironment=XDG_STATE_HOME={lib}",
        root.display()
    );
    write(&bin.join("script"), &format!("#!/bin/sh\necho \"{unit}\""));
    project.sh("install ~/bin/script ~/bin/systemctl");

    project.sh("PATH=~/bin:$PATH $LF backup ~/whole");
    fs::remove_file(&key).unwrap();
    project.sh("PATH=~/bin:$PATH $LF restore --replace ~/whole");

    assert_eq!(read(&key), Some(KEY.into()));
}

#[test]
fn a_relative_state_folder_puts_no_key_in_the_project() {
    let project = shop(&[ALICE]).env("XDG_STATE_HOME", "state");

    rotate(&project.up(), "shop");

    assert!(files(&project).1.exists() && !project.path("state").exists());
}
