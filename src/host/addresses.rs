//! Where a host can be reached, and the record that tells other commands so.

use std::fs::File;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use lf_call::path::PublicUrl;
use lf_discovery::{Lock, Record};
use lf_protocol::{Address, Origin};

use super::services::Services;
use super::sockets::Sockets;

pub struct Addresses {
    pub sockets: Sockets,
    lock: Lock,
    url: OnceLock<String>,
    public_url: Arc<OnceLock<PublicUrl>>,
    /// The project's `publicUrl`.
    configured_url: Option<String>,
}

impl Addresses {
    pub fn new(services: &Services, sockets: Sockets, lock: Lock) -> Arc<Self> {
        let public_url = Arc::clone(&services.public_url);
        let configured_url = services.project.public_url.clone();
        Arc::new(Self { sockets, lock, url: OnceLock::new(), public_url, configured_url })
    }

    pub fn lock_file(&self) -> &'static File {
        self.lock.file()
    }

    pub fn control_socket(&self) -> PathBuf {
        self.sockets.control_path()
    }

    /// Empty until the host is published.
    pub fn url(&self) -> String {
        self.url.get().cloned().unwrap_or_default()
    }

    /// Where a process on this machine reaches the API with no certificate to trust, and with its
    /// token off the network.
    pub fn local_url(&self) -> String {
        let is_plain_loopback = |address: Address| {
            matches!(address.origin, Origin::Http(_)) && address.is_confidential()
        };
        let url = Some(self.url()).filter(|url| url.parse().is_ok_and(is_plain_loopback));
        url.unwrap_or_else(|| format!("unix:{}", self.control_socket().display()))
    }

    /// Empty until the host is published.
    pub fn public_url(&self) -> String {
        self.public_url.get().map(|public| public.url.clone()).unwrap_or_default()
    }

    /// Lets other commands find this host. `doors` is where it listens for the outside.
    pub fn publish(&self, url: String, doors: String) -> anyhow::Result<()> {
        let named = self.configured_url.clone();
        self.public_url
            .get_or_init(|| PublicUrl { is_guess: named.is_none(), url: named.unwrap_or(doors) });
        self.url.get_or_init(|| url);
        self.write_record()
    }

    /// Tells other commands where the control socket is now.
    pub fn write_record(&self) -> anyhow::Result<()> {
        self.lock.publish(&Record::new(self.control_socket(), self.url()))
    }
}
