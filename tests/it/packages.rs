//! What `packaging/build` makes works with no checkout, for a user other than root.

use std::os::unix::process::CommandExt;

use crate::harness::{LF, Process, Project, assert_mentions, repository, unprivileged};

const SMOKE_TEST: &str = r#"
    set -e
    trap 'lf down' EXIT
    lf init && sed -i 's/^listen: .*/listen: 0/' lf.yaml && lf up -d
    lf call acme_crm createRecord '{"recordType": "Company", "fields": {"Name": "Vireo"}}'
"#;

#[test]
#[ignore = "needs dpkg-dev"]
fn the_tarball_and_the_deb_each_hold_a_whole_installation() {
    let builder = Project::in_folder("empty");
    // No timeout here, because compressing a debug build can take long on a slow machine.
    let built = builder.program(repository("packaging/build")).args([LF, "."]).output().unwrap();
    assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
    let paths = String::from_utf8(built.stdout).unwrap();
    let [tarball, deb] = Vec::from_iter(paths.lines()).try_into().unwrap();
    let control =
        Process::spawn(builder.program("dpkg-deb").args(["--field", deb])).wait().exits(0);
    assert_mentions(control.stdout, &["Package: lf-host", "Depends: libc6"]);

    for (unpack, prefix) in [
        (format!("mkdir usr && tar -xzf {tarball} -C usr --strip-components=1"), "/usr/local"),
        (format!("dpkg-deb --extract {deb} ."), "/usr"),
    ] {
        let machine = Project::in_folder("machine");
        let script = format!(
            "{unpack} && mkdir project && chown -R {} .. && find usr -type f",
            unprivileged()
        );
        let files = Process::spawn(&mut machine.shell(&script)).wait().exits(0).stdout;
        assert_mentions(
            files,
            &[
                "man1/lf.1.gz",
                "man1/lf-up.1.gz",
                "completions/lf",
                "/_lf",
                "lf.fish",
                "lf.socket",
                "tmpfiles.d/lf.conf",
                "docs/http.md",
                "prometheus/alerts.yaml",
            ],
        );
        for unit in ["system", "user"] {
            assert_mentions(
                machine.read(&format!("usr/lib/systemd/{unit}/lf.service")),
                &[&format!("ExecStart={prefix}/bin/lf up")],
            );
        }

        let mut user = machine.shell(SMOKE_TEST);
        user.uid(unprivileged()).current_dir(machine.path("project"));
        user.env("PATH", format!("{}:/usr/bin:/bin", machine.path("usr/bin").display()));
        assert_mentions(
            Process::spawn(&mut user).wait().exits(0).stdout,
            &["listening unix:", "company-1"],
        );
    }
}
