//! `lf contracts`, and its page in the manual.

use serde_json::{Value, json};

use crate::harness::{Project, repository};

fn cells(line: &str, separator: &str) -> Vec<String> {
    let cells = line.split(separator).map(|cell| cell.trim().replace('`', ""));
    cells.filter(|cell| !cell.is_empty()).collect()
}

#[test]
fn the_manuals_table_is_what_the_command_prints() {
    let page = std::fs::read_to_string(repository("docs/contracts.md")).unwrap();
    let table = page.lines().skip_while(|line| !line.starts_with("|---")).skip(1);
    let documented: Vec<_> =
        table.take_while(|line| !line.is_empty()).map(|line| cells(line, "|")).collect();
    let folder = Project::in_folder("empty");

    let printed = folder.lf("contracts").exits(0).stdout;
    let printed: Vec<_> = printed.lines().skip(1).map(|line| cells(line, "  ")).collect();
    assert_eq!(documented, printed, "docs/contracts.md (left) differs from `lf contracts`");

    let list = |cell: &str| cells(cell.trim_matches('-'), ",");
    let as_json = documented.iter().map(|row| {
        json!({"name": row[0], "writes": row[1], "reads": list(&row[2]),
            "deprecated": list(&row[3]), "covers": row[4]})
    });
    assert_eq!(folder.lf("contracts --json").exits(0).json(), as_json.collect::<Value>());
}

#[test]
fn a_host_writes_the_version_that_is_listed() {
    let project = Project::new();
    let _host = project.up();
    let listed = project.lf("contracts --json").exits(0).json();
    let row = listed.as_array().unwrap().iter().find(|row| row["name"] == "host-json").unwrap();
    assert_eq!(row["writes"], project.host_file().unwrap()["version"].to_string());
}
