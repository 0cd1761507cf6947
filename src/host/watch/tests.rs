use std::path::Path;

use notify::{Error, ErrorKind};

use super::pattern::Pattern;
use super::scope::{Changes, Scope};
use super::snapshot::explain;

const DIR: &str = "/p/externals/a";

fn glob(text: &str) -> Pattern {
    Pattern::glob(DIR.as_ref(), text).unwrap()
}

fn scope() -> Scope {
    Scope {
        excluded: vec!["/p/externals/a/state".into()],
        config: vec![
            Pattern::literal("/p/lf.yaml".as_ref()),
            Pattern::module_files("/p/externals".as_ref()),
        ],
        code: vec![
            ("a".into(), Pattern::sources(DIR.as_ref())),
            ("a".into(), glob("../../common/*")),
            ("b".into(), glob("../../common/*.py")),
        ],
        unclaimed: Vec::new(),
    }
}

fn changes(files: &[&str]) -> Changes {
    let files: Vec<_> = files.iter().map(|file| Path::new("/p").join(file)).collect();
    scope().changes(files.iter().map(AsRef::as_ref))
}

#[track_caller]
fn assert_matches(pattern: Pattern, yes: &[&str], no: &[&str]) {
    for (files, expected) in [(yes, true), (no, false)] {
        for file in files {
            assert_eq!(pattern.matches(&Path::new(DIR).join(file)), expected, "{file}");
        }
    }
}

#[test]
fn configuration_calls_for_a_reload_and_no_restart() {
    for file in ["lf.yaml", "externals/a/lf-external.yaml", "externals/target/lf-external.yaml"] {
        let reload = Some(Path::new("/p").join(file));
        assert_eq!(changes(&[file]), Changes { reload, ..Changes::default() });
    }
}

#[test]
fn code_restarts_each_module_that_watches_it_once() {
    let edits = [("a", "/p/externals/a/x.js"), ("b", "/p/common/y.py")];
    let edits = edits.map(|(name, file)| (name.into(), file.into())).into();
    assert_eq!(changes(&["externals/a/x.js", "common/y.py"]), Changes { reload: None, edits });
}

#[test]
fn editor_files_data_and_ignored_folders_change_nothing() {
    let temp_files = ["x.py~", ".x.py.swp", ".#x.py", "#x.py#", "4913", "x.py___jb_tmp___"];
    let folders = [".git", ".lf", ".venv", "node_modules", "lib/target", "__pycache__", "state"];
    let others = ["other.yaml", "externals/a/data.json", "externals/.old/lf-external.yaml"];
    let files = (temp_files.map(|name| format!("common/{name}")).into_iter())
        .chain(folders.map(|folder| format!("externals/a/{folder}/x.js")))
        .chain(others.map(String::from));
    for file in files {
        assert_eq!(changes(&[&file]), Changes::default(), "{file}");
    }
}

#[test]
fn globs_match_in_an_ignored_folder_only_if_they_name_it() {
    assert_matches(glob("target/debug/a"), &["target/debug/a"], &["target/debug/a.d", "target"]);
    assert_matches(glob("target/*/a"), &["target/debug/a"], &["target/debug/deps/a"]);
    assert_matches(glob("**/*.js"), &["x.js", "lib/deep/x.js"], &["node_modules/x.js", "x.py"]);
    assert_matches(glob("./lib/"), &["lib/x.txt", "lib/deep/x"], &["lib/.git/x", "library/x"]);
    assert_matches(glob("{lib/a,b}/*.js"), &["lib/a/x.js", "b/x.js"], &["lib/x.js"]);
    assert_matches(glob("!*.js"), &["!x.js"], &["x.js", "x.py"]);
    assert_matches(glob("**/*.{py,json}"), &["x.py", "lib/.x.json"], &["x.js", "x.pyc"]);
    assert_matches(glob(".env*"), &[".env", ".env.local"], &["lib/.env", ".env~"]);
}

#[test]
fn a_program_counts_only_inside_its_folder_and_outside_ignored_ones() {
    let counts = |program| Pattern::program(DIR.as_ref(), program).is_some();
    assert_eq!(["./serve", "bin/serve", "/p/externals/a/serve"].map(counts), [true; 3]);
    assert_eq!(["node", "../serve", "target/debug/a", ".venv/bin/python"].map(counts), [false; 4]);
}

#[test]
fn a_folder_is_relevant_if_it_may_hold_or_lead_to_a_match() {
    let is_relevant = |path: &str| scope().is_relevant(&Path::new("/p").join(path), true);
    assert_eq!(
        ["externals", "externals/new", "externals/a/lib", "common"].map(is_relevant),
        [true; 4]
    );
    assert_eq!(["docs", "externals/a/target", "externals/a/state"].map(is_relevant), [false; 3]);
    assert!(!scope().is_relevant("/p/externals/a/out.log".as_ref(), false));
}

#[test]
fn running_out_of_watches_names_the_folder_and_the_setting() {
    let error = explain(DIR.as_ref(), Error::new(ErrorKind::MaxFilesWatch)).unwrap().to_string();
    assert!(error.contains(DIR) && error.contains("fs.inotify.max_user_watches"), "{error}");
    assert!(explain(DIR.as_ref(), Error::path_not_found()).is_none());
}
