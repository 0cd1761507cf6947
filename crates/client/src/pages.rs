//! Walking an edge, a page at a time.

use std::collections::{BTreeMap, HashSet};

use futures_util::TryStreamExt;
use futures_util::stream::{self, BoxStream};
use lf_base::json;
use lf_protocol::methods::{IterateRelated, IterateRelatedPage, Method};
use lf_protocol::{CallError, code};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use sha2::{Digest, Sha256};

use super::{Error, Module, decode};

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
    module: Module,
    method: &'static str,
    params: BTreeMap<String, Box<RawValue>>,
    pages: usize,
    /// Digests, since a cursor may be of any size.
    cursors: HashSet<[u8; 32]>,
}

impl Module {
    /// Every record along an edge. A page is asked for once the last has been read, so only one is
    /// in memory at a time.
    ///
    /// `params` are those of `iterateRelatedPage`; a module that offers only the older
    /// `iterateRelated` is asked that. With [`RawValue`] for `T`, key order and every digit are
    /// kept. The stream ends after an error. A cursor that comes twice is one, and so is a walk past
    /// 10,000 pages.
    ///
    /// ```no_run
    /// use futures_util::TryStreamExt;
    /// use lf_client::protocol::methods::{IterateRelatedPage, Position, Related};
    ///
    /// # async fn example(lf: lf_client::Client) -> Result<(), lf_client::Error> {
    /// let position = Position::stable("acme_crm", "Company", "company-1", ());
    /// let edge = IterateRelatedPage { position, field_id: "Comments".into(), ..Default::default() };
    /// let mut comments = lf.module("acme_crm").related::<Related>(&edge);
    /// while let Some(comment) = comments.try_next().await? {
    ///     println!("{}", comment.position.data()["Text"]);
    /// }
    /// # Ok(())
    /// # }
    /// ```
    pub fn related<T: DeserializeOwned + Send + 'static>(
        &self,
        params: &(impl Serialize + ?Sized),
    ) -> BoxStream<'static, Result<T, Error>> {
        let items = |page: Vec<T>| stream::iter(page.into_iter().map(Ok));
        Box::pin(self.pages(params).map_ok(items).try_flatten())
    }

    /// As [`related`](Self::related), with each page's items together.
    #[doc(hidden)]
    pub fn pages<T: DeserializeOwned + Send + 'static>(
        &self,
        params: &(impl Serialize + ?Sized),
    ) -> BoxStream<'static, Result<Vec<T>, Error>> {
        let first = Walk::new(self.clone(), params);
        // A bad cursor fails the step after its page, whose items are sound.
        Box::pin(stream::try_unfold(Some(first), |walk| async move {
            let Some(mut walk) = walk.transpose()? else { return Ok(None) };
            let Page { items, next_cursor } = walk.fetch().await?;
            Ok(Some((items, next_cursor.map(|cursor| walk.on_to(cursor)))))
        }))
    }
}

impl Walk {
    fn new(module: Module, params: &(impl Serialize + ?Sized)) -> Result<Self, Error> {
        let params = to_raw_value(params).map_err(Error::json)?;
        let params: BTreeMap<String, Box<RawValue>> = decode(params.get().as_bytes())?;
        let cursors = params.get(CURSOR).map(|cursor| digest(cursor)).into_iter().collect();
        Ok(Self { module, method: IterateRelatedPage::NAME, params, pages: 0, cursors })
    }

    async fn fetch<T: DeserializeOwned>(&mut self) -> Result<Page<T>, Error> {
        self.pages += 1;
        let unoffered = match self.module.call_method(self.method, &self.params).await {
            Err(error) if self.pages == 1 && is_unoffered(&error) => error,
            page => return page,
        };
        self.method = IterateRelated::NAME;
        let page = self.module.call_method(self.method, &self.params).await;
        page.map_err(|error| if is_unoffered(&error) { unoffered } else { error })
    }

    fn on_to(mut self, cursor: Box<RawValue>) -> Result<Self, Error> {
        if !self.cursors.insert(digest(&cursor)) {
            return Err(self.fault(format!(
                "page {} repeated a cursor, so the walk would never end; the module must leave \
                 `nextCursor` out of its last page",
                self.pages
            )));
        }
        if self.pages == MAX_PAGES {
            return Err(self.fault(format!(
                "the walk goes past {MAX_PAGES} pages; narrow it, or have the module give larger pages"
            )));
        }
        self.params.insert(CURSOR.into(), cursor);
        Ok(self)
    }

    fn fault(&self, problem: String) -> Error {
        let error = CallError::new(code::INVALID_RESULT, format!("{}: {problem}", self.method));
        CallError { dispatched: Some(true), ..error }.into()
    }
}

fn is_unoffered(error: &Error) -> bool {
    matches!(error, Error::Call(error) if error.code == code::METHOD_NOT_IMPLEMENTED)
}

fn digest(cursor: &RawValue) -> [u8; 32] {
    Sha256::digest(json::compact(cursor)).into()
}
