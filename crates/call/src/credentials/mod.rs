//! Who a call acts as at the provider: connections, kept encrypted and kept fresh.
//!
//! A connection is written in the secrets file or `stored` in the `vault`, and `record` decides
//! which of the two counts. A call `choose`s a connection and carries its declared fields, and
//! `refresh` renews them. What a call has `prepared` serves the next calls, until a connection changes.
//! A `keeper` holds what is stored: the vault itself, or the `slot` if a module fills that.

mod call_credential;
mod choose;
mod fields;
mod health;
mod keeper;
mod key;
mod key_file;
mod lease;
mod moving;
mod note;
pub mod oauth;
mod prepared;
mod record;
mod refresh;
mod retries;
mod saves;
mod slot;
mod stored;
mod vault;

pub use call_credential::CallCredential;
pub use choose::{ConnectionId, ResolvedConnection, choose, resolve};
pub(crate) use choose::{default_name, exists, identify};
pub use fields::{ACCESS_TOKEN, EXPIRES_AT, Fields, REFRESH_TOKEN};
pub use health::{HealthCounter, HealthCounts};
pub use keeper::READ_ONLY;
pub use key::Key;
pub use key_file::{change_keys, key_draft, read_keys};
pub use lease::{LEASE_TIMEOUT, POLL_INTERVAL, RENEW_INTERVAL, with_lease};
pub(crate) use prepared::Prepared;
pub use refresh::Refresher;
pub(crate) use refresh::is_refusal;
pub use stored::{Credentials, MAX_NAME_LEN, check_name};
pub use vault::{Opened, Unreadable, VERSION as VAULT_VERSION, Vault};
