//! Unix signals as something to await.

use std::ffi::c_int;
use std::io;

use tokio::io::AsyncReadExt;
use tokio::net::UnixStream;

/// Receives a set of signals. Their default action stays off for the rest of the process's life.
pub struct Signals(UnixStream);

impl Signals {
    pub fn new(signals: &[c_int]) -> io::Result<Self> {
        let (reader, writer) = std::os::unix::net::UnixStream::pair()?;
        for &signal in signals {
            signal_hook::low_level::pipe::register(signal, writer.try_clone()?)?;
        }
        reader.set_nonblocking(true)?;
        Ok(Self(UnixStream::from_std(reader)?))
    }

    /// Waits for a signal. Several pending signals count as one. Cancelling the wait loses none.
    pub async fn next(&mut self) {
        if !matches!(self.0.read(&mut [0; 256]).await, Ok(1..)) {
            std::future::pending().await
        }
    }
}
