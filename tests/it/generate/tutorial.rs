//! Follows docs/tutorial.md, block by block. Only the packages come from elsewhere, as does the port.

use std::path::Path;

use super::install_tools;
use crate::harness::tutorial::{Step, quoted_after, steps};
use crate::harness::{LF, Process, Project, eventually, repository};

fn follow(language: &str, program: &str) {
    let page = std::fs::read_to_string(repository("docs/tutorial.md")).unwrap();
    let steps = steps(&page, language);
    let path =
        format!("{}:{}", Path::new(LF).parent().unwrap().display(), std::env::var("PATH").unwrap());
    let project = install_tools(Project::in_folder("demo").env("PATH", &path));
    let run =
        |script: &str| Process::spawn(&mut project.shell(&format!("set -e\n{script}"))).wait();

    run(&format!("cd ..\n{}\nsed -i 's/^listen: .*/listen: 0/' lf.yaml", steps[0].code)).exits(0);
    let mut seen = 0;
    for (index, Step { prose, kind, code }) in steps.iter().enumerate().skip(1) {
        if let Some(wrong) = quoted_after(prose, "Change") {
            let right = quoted_after(prose, "` to").unwrap();
            project.write(program, &project.read(program).replace(wrong, right));
        }
        match (*kind, steps.get(index + 1).filter(|next| next.kind == "text")) {
            ("sh", None) => {
                let is_online =
                    |line: &&str| line.contains(" install ") || line.contains("-m venv");
                run(&Vec::from_iter(code.lines().filter(|line| !is_online(line))).join("\n"))
                    .exits(0);
            }
            ("sh", Some(expected)) => {
                eventually(&format!("{code} prints {}", expected.code), || {
                    let printed = run(code).stdout;
                    expected.code.lines().all(|line| printed.contains(line))
                })
            }
            ("text", _) => seen += 1,
            ("yaml", _) => project.write("lf.yaml", &(project.read("lf.yaml") + code)),
            _ => project.write(quoted_after(prose, " as").unwrap(), code),
        }
    }
    assert_eq!(seen, 3, "the mistake, the first event, and the event that waited");
}

#[test]
#[ignore = "needs node, and the tsc that .ci/run installs"]
fn in_typescript() {
    follow("TypeScript", "app.ts");
}

#[test]
#[ignore = "needs python3, and the mypy that .ci/run installs"]
fn in_python() {
    follow("Python", "app.py");
}
