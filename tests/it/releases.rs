//! A link is pointed at a new release, or a module's folder is replaced, before a reload.

use serde_json::json;

use crate::harness::{Host, Process, Project, assert_mentions};

/// Has the releases `1` and `2`, which share the state folder, and a link `current` to the first.
fn deployed() -> Project {
    let project = Project::new().rogue("shop", &[]);
    project.sh("mkdir -m 700 .lf && for n in 1 2; do
           mkdir $n && cp -r lf.yaml externals $n && ln -s ../.lf $n/.lf
         done && ln -s 1 current");
    project
}

fn up(project: &Project, script: &str) -> Host {
    Host::adopt(project, Process::spawn(&mut project.shell(script))).started()
}

#[test]
fn a_reload_follows_the_link_and_the_old_release_can_be_deleted() {
    for script in ["exec env -u PWD $LF up --config current/lf.yaml", "cd current && exec $LF up"] {
        let project = deployed();
        let host = up(&project, script);

        project.sh("ln -sfn 2 current && cd current && $LF reload");
        assert_eq!(host.inspect("shop")["cwd"], json!(project.path("2/externals/shop")));

        project.sh("rm -r 1 && cd current && $LF kv set shop k 1 && $LF restart shop");
        project.sh("cd current && $LF reload && $LF down");
        host.process.wait().exits(0);
    }
}

#[test]
fn a_reload_fails_if_the_host_read_another_release() {
    let project = deployed();
    let _host = up(&project, "exec $LF up --config 1");
    let refusal = project.lf("reload --config 2").exits(1).stderr;
    assert_mentions(refusal, &["1/lf.yaml", "2/lf.yaml", "--config"]);
}

#[test]
fn a_reload_replaces_a_module_whose_folder_has_been_replaced() {
    let project = Project::new().rogue("shop", &[]).rogue("neighbour", &[]);
    let host = project.up();

    project.sh("cp -r externals/shop new && rm -r externals/shop && mv new externals/shop");

    assert_eq!(project.lf("reload --json").exits(0).json()["changed"], json!(["shop"]));
    assert_eq!(host.inspect("shop")["cwd"], json!(project.path("externals/shop")));
    assert_eq!(project.lf("reload --json").exits(0).json()["changed"], json!([]));
}
