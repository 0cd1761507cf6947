//! Files, whose bytes move by URL: in from the host, and out to it.

mod incoming;
mod offers;

pub(crate) use self::offers::{FileBody, OFFERS_PATH, Offers};
