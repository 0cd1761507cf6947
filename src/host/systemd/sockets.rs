//! Socket activation: listeners that were opened before this process began.

use std::os::fd::{BorrowedFd, FromRawFd, OwnedFd, RawFd};

use anyhow::{Context, ensure};
use socket2::{SockRef, Socket, Type};
use tokio::net::{TcpListener, UnixListener};

/// Listeners that were opened for the host. Any that are TCP take the place of `listen`.
#[derive(Default)]
pub struct Inherited {
    pub tcp: Vec<TcpListener>,
    pub unix: Vec<UnixListener>,
}

/// The listeners that `LISTEN_FDS` passes to this process, made close-on-exec. Call it once.
pub fn take() -> anyhow::Result<Inherited> {
    let mut inherited = Inherited::default();
    for fd in sd_notify::listen_fds().context("cannot take the sockets in LISTEN_FDS")? {
        adopt(fd, &mut inherited).with_context(|| {
            format!(
                "cannot listen on descriptor {fd} of LISTEN_FDS; \
                 the socket unit needs ListenStream= and Accept=no"
            )
        })?;
    }
    Ok(inherited)
}

#[expect(unsafe_code)]
fn adopt(fd: RawFd, inherited: &mut Inherited) -> anyhow::Result<()> {
    // SAFETY: `listen_fds` has found it open, and nothing is closed meanwhile.
    let borrowed = unsafe { BorrowedFd::borrow_raw(fd) };
    let socket = SockRef::from(&borrowed);
    let is_listener = socket.r#type()? == Type::STREAM && socket.peer_addr().is_err();
    ensure!(is_listener, "it is not a listening stream socket");
    // SAFETY: this process has opened no listener yet, so nothing in it owns this one.
    let socket = Socket::from(unsafe { OwnedFd::from_raw_fd(fd) });
    socket.set_nonblocking(true)?;
    match socket.local_addr()?.is_unix() {
        true => inherited.unix.push(UnixListener::from_std(socket.into())?),
        false => inherited.tcp.push(TcpListener::from_std(socket.into())?),
    }
    Ok(())
}
