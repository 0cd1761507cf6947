//! What the checks of one adapter share.

use std::cell::RefCell;

use lf_protocol::Manifest;
use lf_protocol::methods::Fields;

use super::catalog::Catalog;
use crate::client::ModuleClient;
use crate::report::{CheckError, CheckResult};

pub struct Adapter<'a> {
    pub client: &'a ModuleClient,
    pub manifest: &'a Manifest,
    pub catalog: Catalog,
    /// The records seen in answers so far, each with the name of its type.
    pub seen: RefCell<Vec<(String, Fields)>>,
}

impl Adapter<'_> {
    pub fn needs(&self, method: &str) -> CheckResult<()> {
        let unlisted = || CheckError::skip(format_args!("`{method}` is not among its methods"));
        self.manifest.offers(method).then_some(()).ok_or_else(unlisted)
    }
}
