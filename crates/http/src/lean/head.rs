//! Decides whether a message is plain, and where its body lies. No I/O.
//!
//! Each function returns `None` for a message that is malformed, unusual, or whose head has not
//! arrived whole.

use std::mem::MaybeUninit;
use std::ops::Range;

use httparse::{Header, ParserConfig, Status};

const MAX_HEADERS: usize = 32;
/// Well below what any server of `lf`'s allows.
const MAX_HEAD: usize = 8 << 10;
/// These change what a message means, or how it is answered.
const UNUSUAL_HEADERS: [&str; 3] = ["content-encoding", "expect", "upgrade"];
const LAST_CHUNK: &[u8] = b"\r\n0\r\n\r\n";

/// The head of a plain POST.
pub struct RequestHead<'a> {
    pub path: &'a str,
    pub query: &'a str,
    headers: &'a [Header<'a>],
}

impl<'a> RequestHead<'a> {
    /// The first value of the header `name`.
    pub fn first(&self, name: &str) -> Option<&'a [u8]> {
        self.values(name).next()
    }

    /// The values of the header `name`, in order.
    pub fn values(&self, name: &str) -> impl Iterator<Item = &'a [u8]> {
        let named =
            self.headers.iter().filter(move |header| header.name.eq_ignore_ascii_case(name));
        named.map(|header| header.value)
    }
}

/// Where a message's body lies, and how many bytes of framing follow it.
pub(super) struct Layout {
    pub body: Range<usize>,
    pub trailing: usize,
}

enum Framing {
    Length(usize),
    Chunked,
}

/// Reads a POST whose body has a length of up to `max_length`, if `accept` wants it.
pub(super) fn request<T>(
    bytes: &[u8],
    max_length: usize,
    accept: impl FnOnce(&RequestHead<'_>) -> Option<T>,
) -> Option<(T, Range<usize>)> {
    let mut slots = [const { MaybeUninit::uninit() }; MAX_HEADERS];
    let mut request = httparse::Request::new(&mut []);
    let start = complete(request.parse_with_uninit_headers(bytes, &mut slots))?;
    let (Some("POST"), Some(target), Some(1)) = (request.method, request.path, request.version)
    else {
        return None;
    };
    let Framing::Length(length) = framing(request.headers)? else { return None };
    let is_plain =
        |byte| matches!(byte, b'$'..=b';' | b'=' | b'?'..=b'Z' | b'_' | b'a'..=b'z' | b'~');
    if length > max_length || !target.starts_with('/') || !target.bytes().all(is_plain) {
        return None;
    }
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    Some((accept(&RequestHead { path, query, headers: request.headers })?, start..start + length))
}

/// Reads a 200 that has a length, or that is one chunk and has arrived whole, as Node sends it.
pub(super) fn response(bytes: &[u8]) -> Option<Layout> {
    let mut slots = [const { MaybeUninit::uninit() }; MAX_HEADERS];
    let (mut response, parser) = (httparse::Response::new(&mut []), ParserConfig::default());
    let start =
        complete(parser.parse_response_with_uninit_headers(&mut response, bytes, &mut slots))?;
    if (response.version, response.code) != (Some(1), Some(200)) {
        return None;
    }
    match framing(response.headers)? {
        Framing::Length(length) => Some(Layout { body: start..start + length, trailing: 0 }),
        Framing::Chunked => {
            let rest = bytes.get(start..)?;
            let digits = rest.iter().take_while(|byte| byte.is_ascii_hexdigit()).count();
            let length = number(&rest[..digits], 16).filter(|&length| length > 0)?;
            let after_body = rest[digits..].strip_prefix(b"\r\n")?.get(length..)?;
            let start = start + digits + 2;
            let layout = Layout { body: start..start + length, trailing: LAST_CHUNK.len() };
            after_body.starts_with(LAST_CHUNK).then_some(layout)
        }
    }
}

fn complete(parsed: httparse::Result<usize>) -> Option<usize> {
    if let Ok(Status::Complete(length @ ..=MAX_HEAD)) = parsed { Some(length) } else { None }
}

/// The framing of a message that states it exactly once, and leaves its connection open.
fn framing(headers: &[Header<'_>]) -> Option<Framing> {
    let mut framing = None;
    for Header { name, value } in headers {
        let is = |known: &str| name.eq_ignore_ascii_case(known);
        let stated = if is("content-length") {
            Framing::Length(number(value, 10)?)
        } else if is("transfer-encoding") {
            value.eq_ignore_ascii_case(b"chunked").then_some(Framing::Chunked)?
        } else if is("connection") && !value.eq_ignore_ascii_case(b"keep-alive")
            || UNUSUAL_HEADERS.into_iter().any(is)
        {
            return None;
        } else {
            continue;
        };
        if framing.replace(stated).is_some() {
            return None;
        }
    }
    framing
}

/// Digits alone, and too few of them to overflow an offset on any machine.
fn number(digits: &[u8], radix: u32) -> Option<usize> {
    let add = |total: u32, &digit| {
        total.checked_mul(radix)?.checked_add(char::from(digit).to_digit(radix)?)
    };
    let total = digits.iter().try_fold(0, add).filter(|&total| total < 1 << 31)?;
    (1..=10).contains(&digits.len()).then_some(total as usize)
}
