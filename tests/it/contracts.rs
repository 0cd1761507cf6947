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
    let tables = page.split("\n\n").filter(|block| block.starts_with('|'));
    let rows = |table: &str| Vec::from_iter(table.lines().skip(2).map(|line| cells(line, "|")));
    let [documented, minors, ..] = &Vec::from_iter(tables.map(rows))[..] else { panic!() };
    let folder = Project::in_folder("empty");

    let printed = folder.lf("contracts").exits(0).stdout;
    let rows = |table: &str| Vec::from_iter(table.lines().skip(1).map(|line| cells(line, "  ")));
    let printed = Vec::from_iter(printed.split("\n\n").map(rows));
    let differs = "docs/contracts.md (left) differs from `lf contracts`";
    assert_eq!([documented.clone(), minors.clone()], &printed[..], "{differs}");

    let list = |cell: &str| cells(cell.trim_matches('-'), ",");
    let as_json = documented.iter().map(|row| {
        json!({"name": row[0], "writes": row[1], "reads": list(&row[2]),
            "deprecated": list(&row[3]), "covers": row[4]})
    });
    let mut as_json: Value = as_json.collect();
    as_json[0]["minors"] =
        minors.iter().map(|row| json!({"version": row[0], "asks": row[1]})).collect();
    assert_eq!(folder.lf("contracts --json").exits(0).json(), as_json);
}

#[test]
fn a_host_writes_the_version_that_is_listed() {
    let project = Project::new();
    let _host = project.up();
    let listed = project.lf("contracts --json").exits(0).json();
    let row = listed.as_array().unwrap().iter().find(|row| row["name"] == "host-json").unwrap();
    assert_eq!(row["writes"], project.host_file().unwrap()["version"].to_string());
}
