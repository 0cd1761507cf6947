//! A process's `api`, which says what its token may do.

use lf_api::tokens::TokenScope;
use lf_yaml::{Table, Value};

use crate::order::LocatedName;
use crate::scalars::flag;

#[derive(Clone, Debug, PartialEq)]
pub enum ApiGrant {
    /// `api: true`, which gives the host's own API token.
    Full,
    Scoped(TokenScope),
}

impl ApiGrant {
    /// Adds the modules that a scope names in full to `named`, which can be checked only later.
    pub(crate) fn read(value: &Value<'_>, named: &mut Vec<LocatedName>) -> Option<Self> {
        if !value.is_mapping() {
            return value.parse(flag)?.then_some(Self::Full);
        }
        value.with_table(|table: &mut Table<'_>| {
            let lists = ["modules", "using", "listens"].map(|key| table.take(key));
            let lists = lists.map(LocatedName::read_list);
            named.extend(lists[0].iter().filter(|name| !name.text.contains('*')).cloned());
            let [modules, using, listens] =
                lists.map(|list| list.into_iter().map(|name| name.text).collect());
            let read_only = table.parse("readOnly", flag).unwrap_or(false);
            Some(Self::Scoped(TokenScope { modules, using, listens, read_only }))
        })
    }
}
