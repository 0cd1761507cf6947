use std::path::Path;

use globset::Glob;
use notify::{Error, ErrorKind};

use super::pattern::Pattern;
use super::scope::{Meaning, Scope};
use super::survey::explain;

const DIR: &str = "/p/externals/a";

fn glob(text: &str) -> Pattern {
    Pattern::glob(DIR.as_ref(), &Glob::new(text).unwrap()).unwrap()
}

fn scope() -> Scope {
    Scope {
        deaf: vec!["/p/externals/a/state".into()],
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

fn meaning(files: &[&str]) -> Meaning {
    let files: Vec<_> = files.iter().map(|file| Path::new("/p").join(file)).collect();
    scope().meaning(files.iter().map(AsRef::as_ref))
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
        assert_eq!(meaning(&[file]), Meaning { reload, ..Meaning::default() });
    }
}

#[test]
fn code_restarts_each_module_that_watches_it_once() {
    let edits = [("a", "/p/externals/a/x.js"), ("b", "/p/common/y.py")];
    let edits = edits.map(|(name, file)| (name.into(), file.into())).into();
    assert_eq!(meaning(&["externals/a/x.js", "common/y.py"]), Meaning { reload: None, edits });
}

#[test]
fn droppings_data_and_ignored_folders_mean_nothing() {
    let droppings = ["x.py~", ".x.py.swp", ".#x.py", "#x.py#", "4913", "x.py___jb_tmp___"];
    let folders = [".git", ".lf", ".venv", "node_modules", "lib/target", "__pycache__", "state"];
    let others = ["other.yaml", "externals/a/data.json", "externals/.old/lf-external.yaml"];
    let files = (droppings.map(|name| format!("common/{name}")).into_iter())
        .chain(folders.map(|folder| format!("externals/a/{folder}/x.js")))
        .chain(others.map(String::from));
    for file in files {
        assert_eq!(meaning(&[&file]), Meaning::default(), "{file}");
    }
}

#[test]
fn globs_hear_an_ignored_folder_only_where_they_spell_it_out() {
    assert_matches(glob("target/debug/a"), &["target/debug/a"], &["target/debug/a.d", "target"]);
    assert_matches(glob("target/*/a"), &["target/debug/a"], &["target/debug/deps/a"]);
    assert_matches(glob("**/*.js"), &["x.js", "lib/deep/x.js"], &["node_modules/x.js", "x.py"]);
    assert_matches(glob("./lib/"), &["lib/x.txt", "lib/deep/x"], &["lib/.git/x", "library/x"]);
    assert_matches(glob("{lib/a,b}/*.js"), &["lib/a/x.js", "b/x.js"], &["lib/x.js"]);
    assert_matches(glob(".env*"), &[".env", ".env.local"], &["lib/.env", ".env~"]);
}

#[test]
fn a_program_counts_only_inside_its_folder_and_outside_ignored_ones() {
    let counts = |program| Pattern::program(DIR.as_ref(), program).is_some();
    assert_eq!(["./serve", "bin/serve", "/p/externals/a/serve"].map(counts), [true; 3]);
    assert_eq!(["node", "../serve", "target/debug/a", ".venv/bin/python"].map(counts), [false; 4]);
}

#[test]
fn a_folder_is_of_concern_if_it_may_hold_or_lead_to_a_match() {
    let concerns = |path: &str| scope().concerns(&Path::new("/p").join(path), true);
    assert_eq!(
        ["externals", "externals/new", "externals/a/lib", "common"].map(concerns),
        [true; 4]
    );
    assert_eq!(["docs", "externals/a/target", "externals/a/state"].map(concerns), [false; 3]);
    assert!(!scope().concerns("/p/externals/a/out.log".as_ref(), false));
}

#[test]
fn running_out_of_watches_names_the_folder_and_the_setting() {
    let error = explain(DIR.as_ref(), Error::new(ErrorKind::MaxFilesWatch)).unwrap().to_string();
    assert!(error.contains(DIR) && error.contains("fs.inotify.max_user_watches"), "{error}");
    assert!(explain(DIR.as_ref(), Error::path_not_found()).is_none());
}
