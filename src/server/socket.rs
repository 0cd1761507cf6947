//! The kinds of listener, and of the connections that they give.

use std::future::pending;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;

use lf_http::{Listeners, Stream};
use parking_lot::Mutex;
use socket2::SockRef;
use tokio::net::{TcpStream, UnixListener, UnixStream};
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

use super::activity::HEAD_TIMEOUT;
use super::doors;

pub enum Listener {
    Unix(UnixListener),
    Tcp(Arc<Listeners>, Option<TlsAcceptor>),
    /// Gives the connections that the previous binary parked, and then nothing.
    Parked(Mutex<Vec<OwnedFd>>),
}

impl Listener {
    pub(super) async fn accept(&self) -> io::Result<(Socket, Option<TlsAcceptor>)> {
        match self {
            Self::Unix(listener) => Ok((Socket::Unix(listener.accept().await?.0), None)),
            Self::Tcp(listener, tls) => Ok((Socket::Tcp(listener.accept().await?), tls.clone())),
            Self::Parked(connections) => {
                let next = connections.lock().pop();
                match next {
                    Some(connection) => Ok((Socket::unpark(connection)?, None)),
                    None => pending().await,
                }
            }
        }
    }

    pub(super) fn is_plain_tcp(&self) -> bool {
        matches!(self, Self::Tcp(_, None))
    }

    pub(super) fn descriptors(&self) -> Vec<BorrowedFd<'_>> {
        match self {
            Self::Unix(listener) => vec![listener.as_fd()],
            Self::Tcp(listeners, _) => listeners.iter().map(AsFd::as_fd).collect(),
            Self::Parked(_) => Vec::new(),
        }
    }
}

/// One connection.
pub enum Socket {
    Unix(UnixStream),
    Tcp(TcpStream),
    /// Boxed, so that a plain connection does not have its size.
    Tls(Box<TlsStream<TcpStream>>),
}

impl Socket {
    /// Makes the TLS handshake, if there is to be one.
    pub async fn secure(self, tls: Option<TlsAcceptor>) -> Option<Self> {
        match (self, tls) {
            (Self::Tcp(stream), Some(tls)) => {
                let secured = Box::pin(timeout(HEAD_TIMEOUT, tls.accept(stream))).await;
                Some(Self::Tls(Box::new(secured.ok()?.ok()?)))
            }
            (plain, _) => Some(plain),
        }
    }

    pub fn stream(&mut self) -> &mut dyn Stream {
        match self {
            Self::Unix(stream) => stream,
            Self::Tcp(stream) => stream,
            Self::Tls(stream) => &mut **stream,
        }
    }

    /// The keys of a TLS connection are in this process's memory, so no other can go on with it.
    pub fn can_be_parked(&self) -> bool {
        !matches!(self, Self::Tls(_))
    }

    pub fn park(self) -> Option<OwnedFd> {
        match self {
            Self::Unix(stream) => Some(stream.into_std().ok()?.into()),
            Self::Tcp(stream) => Some(stream.into_std().ok()?.into()),
            Self::Tls(_) => None,
        }
    }

    fn unpark(connection: OwnedFd) -> io::Result<Self> {
        match SockRef::from(&connection).local_addr()?.is_unix() {
            true => UnixStream::from_std(connection.into()).map(Self::Unix),
            false => TcpStream::from_std(connection.into()).map(Self::Tcp),
        }
    }

    /// Waits for the next request, and says whether it is for a door. The request stays unread.
    pub async fn asks_for_door(&self) -> bool {
        let (Self::Tcp(stream), mut start) = (self, [0; 16]) else { return false };
        let length = stream.peek(&mut start).await.unwrap_or(0);
        let target = start[..length].split(|&byte| byte == b' ').nth(1);
        target.is_some_and(|target| target.starts_with(doors::PREFIX.as_bytes()))
    }
}
