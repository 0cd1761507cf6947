//! Walking an edge, a page at a time.

use std::collections::HashSet;

use futures_util::stream::{self, BoxStream};
use lf_base::json::{self, Object};
use lf_protocol::methods::{GetRelated, IterateRelated, IterateRelatedPage, Method};
use lf_protocol::{CallError, code};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use sha2::{Digest, Sha256};

use crate::error::{Error, Result};
use crate::transport::{Transport, decode};

const MAX_PAGES: usize = 10_000;
const CURSOR: &str = "cursor";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Page<T> {
    items: Vec<T>,
    next_cursor: Option<Box<RawValue>>,
}

/// A walk that has another page to ask for.
struct Walk {
    transport: Transport,
    route: String,
    method: &'static str,
    params: Object,
    allows_unpaged: bool,
    pages: usize,
    /// The digests of the cursors seen so far. A cursor itself may be of any size.
    cursors: HashSet<[u8; 32]>,
}

/// Streams the pages of an edge from the gateway at `route`. With `allows_unpaged`, a module that
/// has no pages gives its whole list as one.
pub fn stream<T: DeserializeOwned + Send + 'static>(
    transport: Transport,
    route: Result<String>,
    params: &(impl Serialize + ?Sized),
    allows_unpaged: bool,
) -> BoxStream<'static, Result<Vec<T>>> {
    let first = route.and_then(|route| {
        let params = to_raw_value(params).map_err(Error::json)?;
        let params: Object = decode(params.get().as_bytes())?;
        let cursors = params.get(CURSOR).map(digest).into_iter().collect();
        let method = IterateRelatedPage::NAME;
        Ok(Walk { transport, route, method, params, allows_unpaged, pages: 0, cursors })
    });
    // A page with a bad cursor still has valid items, so the error comes one step later.
    Box::pin(stream::try_unfold(Some(first), |walk| async move {
        let Some(mut walk) = walk.transpose()? else { return Ok(None) };
        let Page { items, next_cursor } = walk.fetch().await?;
        Ok(Some((items, next_cursor.map(|cursor| walk.advance(cursor)))))
    }))
}

impl Walk {
    async fn fetch<T: DeserializeOwned>(&mut self) -> Result<Page<T>> {
        self.pages += 1;
        let page = self.transport.call(&self.route, self.method, &self.params).await;
        let unimplemented = match page {
            Err(error) if self.pages == 1 && is_unimplemented(&error) => error,
            page => return page,
        };
        self.method = IterateRelated::NAME;
        match self.transport.call(&self.route, self.method, &self.params).await {
            Err(error) if is_unimplemented(&error) && self.allows_unpaged => {
                let items =
                    self.transport.call(&self.route, GetRelated::NAME, &self.params).await?;
                Ok(Page { items, next_cursor: None })
            }
            Err(error) if is_unimplemented(&error) => Err(unimplemented),
            page => page,
        }
    }

    fn advance(mut self, cursor: Box<RawValue>) -> Result<Self> {
        let problem = if !self.cursors.insert(digest(&cursor)) {
            let advice = "the module must leave `nextCursor` out of its last page";
            format!("page {} repeated a cursor, so the walk would never end; {advice}", self.pages)
        } else if self.pages == MAX_PAGES {
            let advice = "narrow it, or have the module give larger pages";
            format!("the walk goes past {MAX_PAGES} pages; {advice}")
        } else {
            self.params.set(CURSOR, cursor);
            return Ok(self);
        };
        Err(CallError::new(code::INVALID_RESULT, format!("{}: {problem}", self.method)).into())
    }
}

fn is_unimplemented(error: &Error) -> bool {
    matches!(error, Error::Call(error) if error.code == code::METHOD_NOT_IMPLEMENTED)
}

fn digest(cursor: &RawValue) -> [u8; 32] {
    Sha256::digest(json::compact(cursor)).into()
}
