//! The example applications, each run whole by `lf up`.

use serde_json::json;

use super::install_tools;
use crate::harness::{Project, assert_mentions, eventually, repository};

/// Only these files are copied, since the example may have been installed and run where it is.
fn example(folder: &str, files: &[&str]) -> Project {
    let project = Project::in_folder("example");
    project.copy(&repository("examples/externals"), "../externals");
    for file in files.iter().chain(&["lf.yaml"]) {
        project.copy(&repository("examples").join(folder).join(file), file);
    }
    project
}

fn typescript() -> Project {
    example("typescript", &["package.json", "tsconfig.json", "src"])
}

fn python() -> Project {
    example("python", &["app.py", "lf_types.py"])
}

fn assert_it_welcomes_companies(project: Project) {
    let project = install_tools(project);
    let host = project.up();

    let larch = json!({"recordType": "Company", "fields": {"Name": "Larch Bio"}});
    host.process.logged("waiting for companies");
    host.call("acme_crm", "createRecord", larch).result();

    for (id, slug) in [("company-1", "vireo-robotics"), ("company-2", "larch-bio")] {
        let company = json!({"recordType": "Company", "externalId": id});
        eventually(&format!("{slug} is welcomed"), || {
            let fields = host.call("acme_crm", "readRecord", company.clone()).result();
            fields["Description"] == format!("See /companies/{slug}")
        });
    }
    project.lf("down").exits(0);
    let log = host.process.wait().exits(0).stderr;
    assert_mentions(log, &["| created company-1", "| welcomed Larch Bio", "| stopped"]);
}

#[test]
fn their_types_are_up_to_date() {
    typescript().lf("generate --lang ts --out src/lf-types.ts --check").exits(0);
    python().lf("generate --lang python --check").exits(0);
}

#[test]
#[ignore = "needs node, and the tsc that .ci/run installs"]
fn the_typescript_example_runs() {
    assert_it_welcomes_companies(typescript());
}

#[test]
#[ignore = "needs python3, and the mypy that .ci/run installs"]
fn the_python_example_runs() {
    assert_it_welcomes_companies(python());
}
