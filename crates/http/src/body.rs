//! Collects an HTTP body of bounded size.

use bytes::Bytes;
use hyper::body::{Body, Frame};

/// The body is, or says that it will be, larger than allowed.
#[derive(Debug)]
pub struct TooLarge;

/// Collects frames. A body that arrives in a single piece, as most do, is never copied.
pub struct Collector {
    first: Bytes,
    joined: Vec<u8>,
    announced: usize,
    limit: usize,
}

impl Collector {
    /// Refuses at once a body whose announced length is over `limit`.
    pub fn new(body: &impl Body, limit: usize) -> Result<Self, TooLarge> {
        match usize::try_from(body.size_hint().lower()) {
            Ok(announced) if announced <= limit => {
                Ok(Self { first: Bytes::new(), joined: Vec::new(), announced, limit })
            }
            _ => Err(TooLarge),
        }
    }

    pub fn received(&self) -> usize {
        self.first.len() + self.joined.len()
    }

    pub fn push(&mut self, frame: Frame<Bytes>) -> Result<(), TooLarge> {
        let Ok(data) = frame.into_data() else { return Ok(()) };
        if data.len() > self.limit - self.received() {
            return Err(TooLarge);
        }
        if self.received() == 0 {
            self.first = data;
        } else {
            self.joined.reserve(self.announced.saturating_sub(self.joined.len()));
            self.joined.extend_from_slice(&std::mem::take(&mut self.first));
            self.joined.extend_from_slice(&data);
        }
        Ok(())
    }

    pub fn finish(self) -> Bytes {
        if self.joined.is_empty() { self.first } else { self.joined.into() }
    }
}
