//! The URLs that providers deliver to: which there are, their `subscriptions`, and how to `receive`.

mod receive;
mod subscriptions;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use lf_api::catalog::TriggerKind;
use lf_api::status::{WebhookState, WebhookStatus};
use lf_call::dispatch::unavailable;
use lf_call::modules::Module;
use lf_config::Listen;
use lf_protocol::{Kind, Manifest, Scheme};
use parking_lot::Mutex;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
pub use receive::{WebhookRequest, WebhookResponse};

use super::{EventError, Events};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_').remove(b'-').remove(b'.');

/// The URL of the last attempt to subscribe or withdraw, and how it went.
type Attempt = (String, Result<(), String>);

/// What this process knows of webhooks, by module and entry.
#[derive(Default)]
pub struct Hooks {
    attempts: Mutex<BTreeMap<(String, String), Attempt>>,
    /// Taken by deliveries that hand a checkpoint from one to the next.
    turns: Mutex<HashMap<String, Arc<tokio::sync::Mutex<()>>>>,
}

/// One webhook: a module's, for one of its entries.
pub struct Webhook {
    module: Arc<Module>,
    manifest: Arc<Manifest>,
    entry: String,
    listens: Vec<Arc<Listen>>,
}

impl Webhook {
    /// What every webhook's path starts with.
    pub const PREFIX: &str = "/api/public/webhook-sync/";

    /// Whether the module verifies its own requests, of any type and by GET too.
    pub fn is_checked_by_module(&self) -> bool {
        self.manifest.inbound.as_ref().is_some_and(|it| it.scheme == Scheme::Module)
    }

    fn provider(&self) -> &str {
        self.manifest.inbound.as_ref().map_or(self.module.name(), |it| &it.provider_key)
    }

    fn using(&self) -> Option<&str> {
        self.listens.iter().find_map(|listen| listen.using.as_deref())
    }

    /// Its name in the store.
    fn name(&self) -> String {
        format!("{}/{}", self.module.name(), self.entry)
    }
}

impl Events {
    /// The webhook that these two segments of a URL name.
    pub async fn hook(&self, provider: &str, entry: &str) -> Result<Webhook, EventError> {
        let (plan, mut refusal) = (self.plan(), EventError::NoSubscription);
        let has_entry = |module: &Arc<Module>| {
            let mut listens = plan.listens.values().filter(|it| it.module == module.name());
            let is_own = module.spec().kind != Some(Kind::Core) && install_entry(module) == entry;
            is_own || listens.any(|listen| listen.using.as_deref() == Some(entry))
        };
        for module in self.supervisor.modules().into_iter().filter(has_entry) {
            let manifest = match module.manifest() {
                Some(manifest) => manifest,
                None => match module.ready().await {
                    Ok(instance) => Arc::clone(&instance.manifest),
                    Err(error) => {
                        refusal = EventError::Module(unavailable(error));
                        continue;
                    }
                },
            };
            match self.hooks_of(&module, &manifest).into_iter().find(|hook| hook.entry == entry) {
                Some(hook) if hook.provider() == provider => return Ok(hook),
                Some(_) if matches!(refusal, EventError::NoSubscription) => {
                    refusal = EventError::ProviderMismatch;
                }
                _ => {}
            }
        }
        Err(refusal)
    }

    pub fn webhook_statuses(&self) -> Vec<WebhookStatus> {
        let (mut attempts, mut statuses) = (self.hooks.attempts.lock().clone(), Vec::new());
        for module in self.supervisor.modules() {
            for hook in module.manifest().iter().flat_map(|it| self.hooks_of(&module, it)) {
                let (module, entry) = (module.name().to_owned(), hook.entry.clone());
                let (state, error) = match attempts.remove(&(module.clone(), entry.clone())) {
                    _ if !hook.manifest.offers("ensureEventSubscription") => {
                        (WebhookState::Open, None)
                    }
                    None => (WebhookState::Subscribing, None),
                    Some((_, Ok(()))) => (WebhookState::Subscribed, None),
                    Some((_, Err(error))) => (WebhookState::Failed, Some(error)),
                };
                statuses.push(WebhookStatus {
                    module,
                    entry,
                    url: self.url_of(&hook),
                    state,
                    error,
                });
            }
        }
        // What is left is needed no more, and shows for as long as it cannot be withdrawn.
        for ((module, entry), (url, outcome)) in attempts {
            if let (Some(_), Err(error)) = (self.supervisor.module(&module), outcome) {
                let (state, error) = (WebhookState::Failed, Some(error));
                statuses.push(WebhookStatus { module, entry, url, state, error });
            }
        }
        statuses
    }

    /// One for each entry that a listen acts as. A webhook that is registered by hand is open
    /// before there is any listen, for the provider's handshake and for wakes.
    fn hooks_of(&self, module: &Arc<Module>, manifest: &Arc<Manifest>) -> Vec<Webhook> {
        let subscribes = manifest.offers("ensureEventSubscription");
        let is_declared = manifest.inbound.is_some() || module.spec().webhook.is_some();
        let mut entries = BTreeMap::<_, Vec<_>>::new();
        if is_declared && !subscribes {
            entries.entry(install_entry(module)).or_default();
        }
        if is_declared || subscribes || manifest.offers("preprocessInbound") {
            let listens = self.listens_on(module, manifest).into_iter();
            for listen in listens.filter(|it| it.comes_by(TriggerKind::External)) {
                let entry = listen.using.clone().unwrap_or_else(|| install_entry(module));
                entries.entry(entry).or_default().push(listen);
            }
        }
        let hook = |(entry, listens)| Webhook {
            module: module.clone(),
            manifest: manifest.clone(),
            entry,
            listens,
        };
        entries.into_iter().map(hook).collect()
    }

    fn url_of(&self, hook: &Webhook) -> String {
        let [provider, entry] =
            [hook.provider(), &hook.entry].map(|it| utf8_percent_encode(it, ESCAPED));
        let base = self.public_url.get().map_or("", |it| &it.url);
        format!("{base}{}{provider}/{entry}", Webhook::PREFIX)
    }
}

fn install_entry(module: &Module) -> String {
    module.view().spec.install_entry.clone().unwrap_or_else(|| module.name().into())
}
