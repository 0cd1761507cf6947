//! Scratch folders, and the processes under measurement.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::TempDir;

/// The `lf` that was built with the benchmark.
pub const LF: &str = env!("CARGO_BIN_EXE_lf");
pub const TOKEN: &str = "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef";
/// Set for every host, for a listen to sign its posts with.
pub const SIGNING_KEY_VARIABLE: &str = "BENCH_SIGNING_KEY";
const MODULE_NAME: &str = "bench-module";
const WAIT_TIMEOUT: Duration = Duration::from_secs(60);

pub struct Fixture {
    pub module: PathBuf,
    /// Under `/tmp`, where a socket's path is short enough.
    scratch: TempDir,
}

impl Fixture {
    pub fn new() -> Result<Self> {
        let scratch = TempDir::with_prefix_in("lf-bench-", "/tmp")?;
        let module = scratch.path().join(MODULE_NAME);
        let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("benches/peers/module.c");
        let compiled = Command::new("cc").args(["-O2", "-o"]).args([&module, &source]).status();
        ensure!(
            compiled.context("cannot run cc")?.success(),
            "cannot compile {}",
            source.display()
        );
        Ok(Self { module, scratch })
    }

    pub fn folder(&self) -> Result<TempDir> {
        Ok(TempDir::new_in(&self.scratch)?)
    }

    /// A project of `count` trivial modules, named `m0` and so on.
    pub fn project(&self, count: usize) -> Result<Project> {
        let project = Project::new()?;
        for name in (0..count).map(|index| format!("m{index}")) {
            project.add(&name, &format!("command: [{}, {name}]", self.module.display()))?;
        }
        Ok(project)
    }
}

/// On the disk that holds the build, since `/tmp` may be memory, where a sync is free.
pub fn durable_folder() -> Result<TempDir> {
    Ok(TempDir::new_in(env!("CARGO_TARGET_TMPDIR"))?)
}

pub struct Project(TempDir);

impl Project {
    pub fn new() -> Result<Self> {
        Self::with("")
    }

    /// With these keys in its `lf.yaml`.
    pub fn with(yaml: &str) -> Result<Self> {
        let folder = durable_folder()?;
        fs::write(folder.path().join("lf.yaml"), format!("listen: 127.0.0.1:0\n{yaml}\n"))?;
        Ok(Self(folder))
    }

    pub fn add(&self, name: &str, yaml: &str) -> Result<()> {
        write(
            &self.0.path().join(format!("externals/{name}/lf-external.yaml")),
            &format!("name: {name}\n{yaml}\n"),
        )
    }

    pub fn write_private(&self, path: &str, text: &str) -> Result<()> {
        let path = self.0.path().join(path);
        write(&path, text)?;
        Ok(fs::set_permissions(path, fs::Permissions::from_mode(0o600))?)
    }

    /// Returns, with the port, when `lf up` says that every module is ready.
    pub fn up(&self) -> Result<(ProcessTree, u16)> {
        self.up_with(LF.as_ref())
    }

    pub fn up_with(&self, program: &OsStr) -> Result<(ProcessTree, u16)> {
        let mut command = command(program, self.0.path())?;
        command.env("LF_API_TOKEN", TOKEN).env(SIGNING_KEY_VARIABLE, TOKEN);
        // The encryption key stays out of the home folder.
        command.env("XDG_STATE_HOME", self.0.path().join("state"));
        let mut lf = ProcessTree::start(command.arg("up").stdout(Stdio::piped()))?;
        let mut lines = BufReader::new(lf.0.stdout.take().context("no pipe")?).lines();
        let log = || fs::read_to_string(self.0.path().join("log")).unwrap_or_default();
        let line = lines.nth(1).with_context(|| format!("lf did not start: {}", log()))??;
        Ok((lf, line.trim_start_matches("listening ").parse()?))
    }
}

/// `program`, set to run in `folder` and to log there.
pub fn command(program: impl AsRef<OsStr>, folder: &Path) -> Result<Command> {
    let log = File::options().append(true).create(true).open(folder.join("log"))?;
    let mut command = Command::new(program);
    command.current_dir(folder).stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
    Ok(command)
}

/// Finds `program`. If it is missing, prints how to install it.
pub fn find_peer(program: &str, install: &str) -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let folders = std::env::split_paths(&path).chain(["/usr/sbin".into()]);
    let found = folders.map(|folder| folder.join(program)).find(|file| file.is_file());
    if found.is_none() {
        println!("\nleft out: {program} is not on PATH; `{install}` installs it");
    }
    found
}

/// Writes an executable file, and the folders above it.
pub fn write(path: &Path, text: &str) -> Result<()> {
    fs::create_dir_all(path.parent().context("no parent")?)?;
    fs::write(path, text)?;
    Ok(fs::set_permissions(path, fs::Permissions::from_mode(0o755))?)
}

pub fn free_port() -> Result<u16> {
    Ok(TcpListener::bind("127.0.0.1:0")?.local_addr()?.port())
}

pub fn connect(port: u16) -> Result<TcpStream> {
    let stream = eventually(|| Ok(TcpStream::connect(("127.0.0.1", port))?))?;
    stream.set_read_timeout(Some(WAIT_TIMEOUT))?;
    stream.set_nodelay(true)?;
    Ok(stream)
}

/// Retries until `attempt` succeeds. The interval is short, as it adds to what some suites measure.
pub fn eventually<T>(mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    let start = Instant::now();
    loop {
        match attempt() {
            Err(_) if start.elapsed() < WAIT_TIMEOUT => {
                std::thread::sleep(Duration::from_micros(100))
            }
            outcome => return outcome,
        }
    }
}

pub fn sigkill(pid: u32) {
    let _ = kill(Pid::from_raw(pid.cast_signed()), Signal::SIGKILL);
}

/// A process that is killed, with its descendants, when this is dropped.
pub struct ProcessTree(Child);

impl ProcessTree {
    pub fn start(command: &mut Command) -> Result<Self> {
        command.spawn().map(Self).with_context(|| format!("cannot run {command:?}"))
    }

    /// The proportional set size of the process and its helpers, without the modules, in MiB.
    pub fn own_memory(&self) -> f64 {
        let is_own = |pid: &u32| read(*pid, "comm").trim() != MODULE_NAME;
        self.pids()
            .into_iter()
            .filter(is_own)
            .map(|pid| mebibytes(pid, "smaps_rollup", "Pss:"))
            .sum()
    }

    /// The peak resident memory of the process itself, in MiB.
    pub fn peak_memory(&self) -> f64 {
        mebibytes(self.0.id(), "status", "VmHWM:")
    }

    /// The CPU time of the process and its helpers, without the modules.
    pub fn own_cpu(&self) -> Duration {
        let is_own = |pid: &u32| read(*pid, "comm").trim() != MODULE_NAME;
        let threads =
            self.pids().into_iter().filter(is_own).flat_map(|pid| of_threads(pid, "schedstat"));
        Duration::from_nanos(
            threads.filter_map(|stat| stat.split(' ').next()?.parse::<u64>().ok()).sum(),
        )
    }

    /// The process and its descendants, parents first.
    fn pids(&self) -> Vec<u32> {
        let (mut pids, mut next) = (vec![self.0.id()], 0);
        while let Some(&pid) = pids.get(next) {
            let children = of_threads(pid, "children").join(" ");
            pids.extend(children.split_whitespace().filter_map(|child| child.parse::<u32>().ok()));
            next += 1;
        }
        pids
    }
}

impl Drop for ProcessTree {
    fn drop(&mut self) {
        let pids = self.pids();
        pids.iter().copied().for_each(sigkill);
        let _ = self.0.wait();
        // Wait until they have exited, so that they do not slow the next contender.
        for pid in pids {
            let _ = eventually(|| {
                ensure!(!read(pid, "status").contains("VmRSS"), "{pid} lives");
                Ok(())
            });
        }
    }
}

fn read(pid: u32, file: &str) -> String {
    fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap_or_default()
}

fn of_threads(pid: u32, file: &str) -> Vec<String> {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    threads.filter_map(|thread| fs::read_to_string(thread.path().join(file)).ok()).collect()
}

fn mebibytes(pid: u32, file: &str, label: &str) -> f64 {
    let kibibytes =
        |line: &str| line.strip_prefix(label)?.trim_end_matches("kB").trim().parse::<f64>().ok();
    read(pid, file).lines().find_map(kibibytes).unwrap_or(0.0) / 1024.0
}
