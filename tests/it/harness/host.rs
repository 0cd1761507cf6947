//! A running `lf up`.

use std::ops::Deref;
use std::os::unix::net::UnixStream;
use std::thread;

use nix::unistd::Pid;
use serde_json::Value;

use super::{Client, Endpoint, Pending, Process, Project, in_parallel, wait_for};

/// The host is killed on drop. Derefs to a client of the control socket.
pub struct Host {
    pub process: Process,
    /// A client of the host's `listen` address.
    pub tcp: Client,
    socket: Client,
}

impl Project {
    /// Runs `lf up` until every module is ready or has failed its first start.
    #[track_caller]
    pub fn up(&self) -> Host {
        self.launch().started()
    }

    /// Runs `lf up` until it answers, which may be before its modules do.
    #[track_caller]
    pub fn launch(&self) -> Host {
        Host::adopt(self, self.spawn("up"))
    }
}

impl Host {
    /// Wraps a process that runs `lf up` in `project`, after waiting for it to bind its addresses.
    #[track_caller]
    pub fn adopt(project: &Project, process: Process) -> Self {
        let (socket, port) = wait_for("the host binds its addresses", || {
            assert!(process.is_running(), "the host exited");
            let file = project.host_file()?;
            let socket = file["socket"].as_str()?.to_owned();
            let port = file["url"].as_str()?.rsplit(':').next()?.parse().ok()?;
            // The file may still be that of an earlier host, whose socket this one has taken over.
            UnixStream::connect(&socket).ok()?;
            (project.host_file()? == file).then_some((socket, port))
        });
        let tcp = match project.certificate() {
            Some(certificate) => Endpoint::Tls(port, certificate.der().clone()),
            None => Endpoint::Tcp(port),
        };
        let client = |endpoint| Client { endpoint, token: Some(project.api_token()) };
        Self { process, tcp: client(tcp), socket: client(Endpoint::Unix(socket.into())) }
    }

    /// Waits until every module is ready or has failed its first start.
    #[track_caller]
    pub fn started(self) -> Self {
        self.process.line_after("listening unix:");
        self
    }

    pub fn status(&self) -> Value {
        self.request("GET", "/v1/modules", "").expect(200).json()
    }

    /// One module's part of the status.
    #[track_caller]
    pub fn module(&self, name: &str) -> Value {
        let status = self.status();
        let module = status["modules"].as_array().unwrap().iter().find(|m| m["name"] == name);
        module.unwrap_or_else(|| panic!("no `{name}` in {status}")).clone()
    }

    /// The one process that `name` runs as.
    #[track_caller]
    pub fn pid_of(&self, name: &str) -> Pid {
        let pids = self.pids_of(name);
        assert_eq!(pids.len(), 1, "`{name}` runs as {pids:?}");
        pids[0]
    }

    #[track_caller]
    pub fn pids_of(&self, name: &str) -> Vec<Pid> {
        let pids: Vec<i32> = serde_json::from_value(self.module(name)["pids"].take()).unwrap();
        pids.into_iter().map(Pid::from_raw).collect()
    }

    /// Runs `work` while `callers` threads call the rogue `module`, and asserts that each call
    /// succeeded and ran once.
    pub fn under_load(
        &self,
        project: &Project,
        module: &str,
        callers: usize,
        work: impl Fn() + Sync,
    ) {
        // At most 1,000 calls a second, or the callers would starve the work of processor time.
        let pause = format!("pause={}", callers.max(10));
        let calls = thread::scope(|scope| {
            let work = scope.spawn(&work);
            in_parallel(callers, |caller| {
                let mut calls = 0;
                while calls == 0 || !work.is_finished() {
                    let note = format!("note={caller}-{calls}");
                    self.perform(module, &[&note, &pause]).response().result();
                    calls += 1;
                }
                calls
            })
        });
        assert_eq!(project.rogues.distinct_notes().len(), calls.iter().sum::<usize>());
    }

    /// As [`under_load`](Self::under_load), with callers that keep their connections, on both addresses.
    pub fn under_kept_load(&self, project: &Project, module: &str, work: impl Fn() + Sync) {
        let calls = thread::scope(|scope| {
            let work = scope.spawn(&work);
            let client = |caller| if caller < 4 { &self.tcp } else { &self.socket };
            in_parallel(6, |caller| {
                client(caller).keep_calling(module, caller, || work.is_finished())
            })
        });
        assert_eq!(project.rogues.distinct_notes().len(), calls.iter().sum::<usize>());
    }

    /// Waits until `name` is in `state`, and gives its status.
    #[track_caller]
    pub fn wait_for_state(&self, name: &str, state: &str) -> Value {
        wait_for(&format!("`{name}` is {state}"), || {
            Some(self.module(name)).filter(|module| module["state"] == state)
        })
    }

    /// Starts a call that stays in the rogue `module` until `gate` opens.
    #[track_caller]
    pub fn hold(&self, project: &Project, module: &str, gate: &str) -> Pending {
        let call = self.perform(module, &[&format!("await={gate}")]);
        project.rogues.wait_until_reached(gate);
        call
    }

    /// Kills the host, and starts another.
    #[track_caller]
    pub fn crash(self, project: &Project) -> Self {
        drop(self);
        project.up()
    }

    /// The fields of the credential that a call to the rogue `module` carries.
    #[track_caller]
    pub fn credential_of(&self, module: &str) -> Value {
        self.inspect(module)["envelope"]["credential"]["fields"].take()
    }

    /// Asserts that a call to `module` waits, unsent, until its deadline.
    #[track_caller]
    pub fn assert_call_waits(&self, module: &str) {
        let call = self.perform(&format!("{module}?timeout=100ms"), &[]);
        assert_eq!(call.response().error("timeout")["dispatched"], false);
    }

    /// Asserts that a call to `module` is rate limited unsent, and returns the seconds to wait.
    #[track_caller]
    pub fn rate_limited(&self, module: &str) -> f64 {
        let response = self.perform(module, &[]).response();
        let wait = response.json()["retryAfter"].as_f64();
        let error = response.error("rate_limited");
        assert_eq!([&error["dispatched"], &error["retryable"]], [false, true]);
        wait.expect("no retryAfter")
    }

    /// Waits until `name` has failed, and gives the reason.
    #[track_caller]
    pub fn failure_of(&self, name: &str) -> String {
        wait_for(&format!("`{name}` fails"), || self.module(name)["error"].as_str().map(Into::into))
    }
}

impl Deref for Host {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.socket
    }
}
