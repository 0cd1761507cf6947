//! The generated types under the real tsc and mypy. Each program marks its lines that must fail, and
//! the rest of it then runs against a host.

use std::collections::BTreeSet;

use super::{install_tools, shop};
use crate::harness::{Process, Project, repository};
use crate::outbound::peers::Shop;

const LISTENS: &str = "
listenGroups: [customers]
listens:
  welcome: {module: acme_crm, events: [company.created]}
  2-triggered: {module: acme_crm, trigger: company_created}
  lines: {module: shop, edge: Lines}
  all: {module: shop}";
const PRINTED: &str = "Vireo 2 comment-1 Hi Vireo\n";

fn project(shop: &Shop, program: &str) -> Project {
    let project = shop.project(LISTENS).bundled();
    let module = "externals/shop/lf-external.yaml";
    project.write(module, &(project.read(module) + "connector: connector.yaml\n"));
    project.copy(&repository("tests/it/generate/connector.yaml"), "externals/shop/connector.yaml");
    project.copy(&repository("tests/it/generate").join(program), program);
    install_tools(project)
}

/// `report` has a line for each error, which starts with a file's name and a line's number.
#[track_caller]
fn assert_marked_lines_fail(project: &Project, program: &str, report: &str) {
    let source = project.read(program);
    let marked = source.lines().zip(1..).filter(|(line, _)| line.ends_with(" wrong"));
    let marked = BTreeSet::from_iter(marked.map(|(_, number)| format!("{program} {number}")));
    let errors = report.lines().filter(|line| line.contains(": error"));
    let place = |line: &str| Vec::from_iter(line.split([':', '(', ',']).take(2)).join(" ");
    assert!(!marked.is_empty());
    assert_eq!(BTreeSet::from_iter(errors.map(place)), marked, "{report}");
}

#[test]
#[ignore = "needs node, and the tsc that .ci/run installs"]
fn tsc_fails_each_mistake_and_the_rest_runs() {
    let shop = shop();
    let project = project(&shop, "program.ts");
    project.write("package.json", r#"{"type": "module"}"#);
    project.lf("generate --lang ts").exits(0);

    let flags =
        "--strict --noUnusedLocals --module nodenext --target es2022 --types node program.ts";
    let report = project
        .program(project.path("node_modules/.bin/tsc"))
        .args(flags.split(' '))
        .output()
        .unwrap();
    assert_marked_lines_fail(&project, "program.ts", &String::from_utf8_lossy(&report.stdout));

    let _host = project.up();
    let ran = Process::spawn(project.program("node").arg("program.js")).wait();
    assert_eq!(ran.exits(0).stdout, PRINTED);
}

#[test]
#[ignore = "needs python3, and the mypy that .ci/run installs"]
fn mypy_fails_each_mistake_and_the_rest_runs() {
    let shop = shop();
    let project = project(&shop, "program.py");
    project.lf("generate --lang python").exits(0);

    // The file's own errors are wanted here, except the two that it makes on purpose.
    let (types, expected) = (project.read("lf_types.py"), "override, no-overload-impl");
    let directive = format!("# mypy: disable-error-code=\"{expected}\"");
    project.write("lf_types.py", &types.replacen("# mypy: ignore-errors", &directive, 1));

    let flags = ["--strict", "--python-version", "3.10", "program.py"];
    let report = project.program(project.path(".venv/bin/mypy")).args(flags).output().unwrap();
    assert_marked_lines_fail(&project, "program.py", &String::from_utf8_lossy(&report.stdout));

    let _host = project.up();
    // With `-S`, no installed package can be imported, such as `typing_extensions`.
    let ran = Process::spawn(project.program("python3").args(["-S", "program.py"])).wait();
    assert_eq!(ran.exits(0).stdout, PRINTED);
}
