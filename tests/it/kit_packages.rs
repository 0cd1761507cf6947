//! `lf kit`

use std::fs;
use std::os::unix::fs::symlink;

use crate::harness::{Process, Project, assert_mentions};

/// Writes a kit, and returns the command that is suggested for installing it.
fn write(folder: &Project, lang: &str) -> String {
    let said = folder.lf(&format!("kit write {lang} 'the kit'")).exits(0).stderr;
    said.split_once("Install it with ").unwrap().1.trim().to_owned()
}

#[test]
#[ignore = "needs npm"]
fn npm_installs_the_node_kit() {
    let folder = Project::in_folder("empty").env("npm_config_offline", "true");
    folder.write("package.json", "{}");
    folder.sh(&write(&folder, "node"));
    let script = "import { testModule } from '@lf/kit/testing';
        const module = await testModule({ adapterType: 'a', methods: { sum: ({ a }) => a + 1 } });
        console.log(await module.call('sum', { a: 1 }));";
    folder.write("use.mjs", script);
    assert_eq!(Process::spawn(&mut folder.shell("node use.mjs")).wait().exits(0).stdout, "2\n");
}

#[test]
fn cargo_adds_the_rust_kit() {
    let folder = Project::in_folder("empty");
    folder.write("Cargo.toml", "[package]\nname = 'mine'\nedition = '2024'\n");
    folder.write("src/lib.rs", "");
    let arguments = shell_words::split(&write(&folder, "rust")).unwrap();
    let mut cargo = std::process::Command::new(env!("CARGO"));
    cargo.args(&arguments[1..]).arg("--offline").current_dir(folder.path(""));
    Process::spawn(&mut cargo).wait().exits(0);
    assert_mentions(folder.read("Cargo.toml"), &["lf-kit", "the kit/kits/rust"]);
}

#[test]
fn a_folder_that_exists_is_left_alone() {
    let folder = Project::in_folder("empty");
    folder.write("mine/pyproject.toml", "mine");
    assert_mentions(folder.lf("kit write python mine").exits(1).stderr, &["already exists"]);
    assert_eq!(folder.read("mine/pyproject.toml"), "mine");
}

#[test]
fn an_update_replaces_each_copy_and_nothing_else() {
    let project = Project::new();
    let copies = [
        ("node", "vendor/lf-kit/src", "index.mjs"),
        ("python", "lf_kit", "__init__.py"),
        ("rust", "vendor/kits/rust/src", "lib.rs"),
    ];
    let written = copies.map(|(lang, copy, file)| {
        project.lf(&format!("new {lang} --lang {lang}")).exits(0);
        let text = project.read(&format!("externals/{lang}/{copy}/{file}"));
        project.write(&format!("externals/{lang}/{copy}/{file}"), "outdated");
        project.write(&format!("externals/{lang}/{copy}/dropped"), "");
        project.write(&format!("externals/{lang}/vendor/mine"), "mine");
        text
    });
    fs::remove_dir_all(project.path("externals/node/node_modules")).unwrap();

    assert_mentions(project.lf("kit update").exits(0).stderr, &["externals/python"]);
    for ((lang, copy, file), text) in copies.into_iter().zip(written) {
        assert_eq!(project.read(&format!("externals/{lang}/{copy}/{file}")), text);
        assert!(!project.path(&format!("externals/{lang}/{copy}/dropped")).exists());
        assert_eq!(project.read(&format!("externals/{lang}/vendor/mine")), "mine");
    }
    assert_mentions(project.read("externals/node/node_modules/@lf/kit/package.json"), &["@lf/kit"]);
}

#[test]
fn an_update_needs_no_project_and_follows_no_link() {
    let folder = Project::in_folder("empty");
    folder.write("checkout/kits/rust/src/lib.rs", "mine");
    symlink("checkout", folder.path("vendor")).unwrap();
    assert_mentions(folder.lf("kit update").exits(1).stderr, &["no module here", "lf kit write"]);

    folder.write("lf_kit/__main__.py", "");
    folder.lf("kit update").exits(0);
    assert!(folder.path("lf_kit/py.typed").exists());
    assert_eq!(folder.read("checkout/kits/rust/src/lib.rs"), "mine");
}
