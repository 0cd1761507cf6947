//! A closed terminal stops a foreground host, and any other SIGHUP reloads.

use std::ffi::CStr;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;

use nix::libc;
use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, setsid};

use crate::harness::{Host, Process, Project, assert_omits, eventually, procfs};

const RELOADED: &str = "no module has changed";

/// Runs `script` in a session with a new terminal, which closes when the file is dropped.
#[expect(unsafe_code)]
fn in_terminal(project: &Project, script: &str) -> (Process, File) {
    let window = File::options().read(true).write(true).open("/dev/ptmx").unwrap();
    let mut name = [0_u8; 64];
    // SAFETY: the descriptor is open, and the buffer is as long as the call is told.
    unsafe {
        assert_eq!(libc::unlockpt(window.as_raw_fd()), 0);
        assert_eq!(libc::ptsname_r(window.as_raw_fd(), name.as_mut_ptr().cast(), name.len()), 0);
    }
    let name = CStr::from_bytes_until_nul(&name).unwrap().to_str().unwrap();
    // The first terminal that a session's leader opens becomes the session's.
    let mut shell = project.shell(&format!("exec <>{name}; {script}"));
    // SAFETY: between fork and exec this makes only async-signal-safe system calls.
    unsafe {
        shell.pre_exec(|| {
            libc::signal(libc::SIGHUP, libc::SIG_DFL);
            Ok(setsid().map(drop)?)
        })
    };
    (Process::spawn(&mut shell), window)
}

fn up(script: &str) -> (Project, Host, File) {
    let project = Project::new().rogue("shop", &[]);
    let (process, window) = in_terminal(&project, script);
    let host = Host::adopt(&project, process).started();
    (project, host, window)
}

fn pid(project: &Project) -> Pid {
    Pid::from_raw(project.host_file().unwrap()["pid"].as_i64().unwrap().try_into().unwrap())
}

#[test]
fn closing_the_terminal_shuts_the_host_down() {
    for script in ["exec $LF up", "$LF up </dev/null; exit"] {
        let (project, host, window) = up(script);
        let call = host.hold(&project, "shop", "done");

        drop(window);

        assert_omits(host.process.logged("the terminal has closed"), &[RELOADED]);
        project.rogues.open("done");
        call.response().result();
        eventually("the host has exited", || !procfs::is_alive(pid(&project)));
        assert_eq!(project.rogues.alive("shop"), []);
    }
}

#[test]
fn the_end_of_the_terminals_shell_shuts_the_host_down() {
    let (project, host, _window) = up("$LF up; exit");
    host.process.signal(Signal::SIGKILL);
    eventually("the host has exited", || !procfs::is_alive(pid(&project)));
}

#[test]
fn a_hangup_signal_reloads_while_the_terminal_is_open() {
    let (_project, host, _window) = up("exec $LF up");
    host.process.signal(Signal::SIGHUP);
    host.process.logged(RELOADED);
    host.inspect("shop");
}

#[test]
fn a_host_under_nohup_outlives_the_terminal() {
    let (_project, host, window) = up("exec nohup $LF up");
    drop(window);
    host.process.logged(RELOADED);
    host.inspect("shop");
}

#[test]
fn a_detached_host_outlives_the_terminal_and_still_reloads() {
    let project = Project::new().rogue("shop", &[]);
    let (shell, window) = in_terminal(&project, "$LF up -d");
    shell.wait().exits(0);
    drop(window);

    kill(pid(&project), Signal::SIGHUP).unwrap();

    eventually("it reloads", || project.read(".lf/logs/lf.log").contains(RELOADED));
    project.lf("call shop inspect").exits(0);
}
