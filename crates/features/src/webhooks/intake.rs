//! Finds a delivery's webhook, verifies the delivery, and puts it on disk before it is answered.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::{StatusCode, header};
use lf_api::status::State;
use lf_base::Secret;
use lf_call::credentials::Credentials;
use lf_call::dispatch::unavailable;
use lf_call::modules::Module;
use lf_protocol::slots::queue::{Commit, ItemState, Move};
use lf_protocol::{Kind, Manifest};
use lf_trace::{Span, SpanKind};
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::delivery::{self, Content, Progress, StoredDelivery};
use super::manifests::KnownManifests;
use super::reader::{Reader, Verdict};
use super::reading::Reading;
use super::reply::WebhookReply;
use super::subscription::Topic;
use super::subscriptions::Subscriptions;
use super::webhook::{Verified, Webhook, WebhookRequest, install_entry};
use super::{body, kept};
use crate::error::{EventError, Result};
use crate::inbox::Inbox;
use crate::queues::{marker, stored};
use crate::shared::Shared;

/// The cause of a refusal for [`WebhookResponse::Unverified`].
pub const UNVERIFIED: &str = "signature_invalid";

pub enum WebhookResponse {
    /// The delivery is on disk, and so are its events.
    Read {
        id: String,
        events: usize,
    },
    /// The delivery is on disk, and its module is still to read it.
    Queued {
        id: String,
    },
    /// `id` is that of the delivery which came first.
    Duplicate {
        id: String,
    },
    /// The reason is for the operator, and not for the sender.
    Unverified {
        status: StatusCode,
        reason: String,
    },
    Reply(WebhookReply),
}

impl WebhookResponse {
    fn outcome(&self) -> &'static str {
        match self {
            Self::Read { .. } => "read",
            Self::Queued { .. } => "queued",
            Self::Duplicate { .. } => "duplicate",
            Self::Unverified { .. } => "unverified",
            Self::Reply(_) => "reply",
        }
    }
}

/// What a delivery is stored under.
struct Names {
    item: String,
    /// The marker by which a resend is recognised, if the provider has named the delivery.
    marker: Option<String>,
    /// The provider's name for the delivery.
    delivery_id: Option<String>,
}

pub struct Webhooks {
    shared: Shared,
    inbox: Arc<Inbox>,
    reader: Arc<Reader>,
    subscriptions: Arc<Subscriptions>,
    credentials: Arc<Credentials>,
    manifests: KnownManifests,
    /// A small body can unpack to a large one, so only one that is unverified does so at a time.
    unpacking: Arc<Semaphore>,
}

impl Webhooks {
    pub(crate) fn new(
        shared: Shared,
        inbox: Arc<Inbox>,
        reader: Arc<Reader>,
        subscriptions: Arc<Subscriptions>,
        credentials: Arc<Credentials>,
    ) -> Self {
        let manifests = KnownManifests::new(&shared.queues.store);
        let unpacking = Arc::new(Semaphore::new(1));
        Self { shared, inbox, reader, subscriptions, credentials, manifests, unpacking }
    }

    /// The webhook that these two segments of a URL name.
    pub async fn find(&self, provider: &str, entry: &str) -> Result<Webhook> {
        self.shared.listens.created.load().await?;
        if let Ok(hook) = self.find_known(provider, entry).await {
            return Ok(hook);
        }
        // The webhook may be one that another host has just made.
        self.shared.listens.created.catch_up().await?;
        for module in self.shared.supervisor.modules() {
            self.subscriptions.recall(&module, entry).await;
        }
        self.find_known(provider, entry).await
    }

    async fn find_known(&self, provider: &str, entry: &str) -> Result<Webhook> {
        let mut refusal = EventError::NoSubscription;
        for module in self.shared.supervisor.modules() {
            let is_own = |name: &str| {
                (module.spec().kind != Some(Kind::Core) && install_entry(&module) == name)
                    || self.shared.listens.names_connection(&module, name)
            };
            if !is_own(entry) && !is_own(Topic::stem(entry)) {
                continue;
            }
            let manifest = match self.manifest(&module).await {
                Ok(manifest) => manifest,
                Err(error) => {
                    refusal = error;
                    continue;
                }
            };
            match Webhook::at(&module, &manifest, &self.shared.listens, entry) {
                Some(hook) if hook.provider() == provider => return Ok(hook),
                Some(_) if matches!(refusal, EventError::NoSubscription) => {
                    refusal = EventError::ProviderMismatch;
                }
                _ => {}
            }
        }
        Err(refusal)
    }

    pub async fn receive(
        &self,
        hook: &Webhook,
        request: &WebhookRequest,
    ) -> Result<WebhookResponse> {
        let (response, reply) = self.receive_apart(hook, request).await?;
        Ok(reply.map_or(response, WebhookResponse::Reply))
    }

    /// What became of a request, apart from the reply that its module sends in place of that.
    pub(super) async fn receive_apart(
        &self,
        hook: &Webhook,
        request: &WebhookRequest,
    ) -> Result<(WebhookResponse, Option<WebhookReply>)> {
        let (module, mut reply) = (hook.module.name(), None);
        let span = Span::of_request(&request.head.headers)
            .child(SpanKind::Server, format_args!("{module} webhook"));
        span.set_text("lf.module", module);
        let response = span.scope(self.take_in(hook, request, &mut reply)).await;
        let outcome = match (&response, &reply) {
            (Err(_), _) => "failed",
            (Ok(_), Some(_)) => "reply",
            (Ok(response), None) => response.outcome(),
        };
        span.set("lf.outcome", outcome);
        if matches!(response, Err(_) | Ok(WebhookResponse::Unverified { .. })) {
            span.fail(outcome);
        }
        Ok((response?, reply))
    }

    async fn take_in(
        &self,
        hook: &Webhook,
        request: &WebhookRequest,
        reply: &mut Option<WebhookReply>,
    ) -> Result<WebhookResponse> {
        if let Some(json) = hook.intercept(request) {
            return Ok(WebhookResponse::Reply(WebhookReply::json(json)));
        }
        let key = self.subscriptions.signing_key(hook).await;
        let key = key.map_err(|error| EventError::Store(format!("{error:#}")))?;
        if hook.is_checked_by_module() {
            return self.ask_module(hook, request, key, reply).await;
        }
        if let Err(reason) = self.verify(hook, request, key).await {
            let (status, reason) = (StatusCode::UNAUTHORIZED, reason.to_string());
            return Ok(WebhookResponse::Unverified { status, reason });
        }
        let names = Names::new(hook, hook.delivery_id(request));
        if self.is_resend(hook, &names).await? {
            return Ok(WebhookResponse::Duplicate { id: names.item });
        }
        let encoding = request.header(header::CONTENT_ENCODING).map(str::to_owned);
        let whole = Content::Body { bytes: BASE64_STANDARD.encode(&request.body), encoding };
        let redacted = kept::redacted_body(hook, request).await;
        let (content, original) =
            match redacted.map_err(|error| EventError::BadRequest(format!("{error:#}")))? {
                Some(body) => {
                    let bytes = BASE64_STANDARD.encode(body);
                    (Content::Body { bytes, encoding: None }, Some(whole))
                }
                None => (whole, None),
            };
        let delivery = names.describe(request, content);
        let mut settled = self.shared.queues.notifier.subscribe(names.item.clone());
        let response = self.enqueue(hook, &names, delivery, original).await?;
        // The answer counts the events if they are read before the provider would give up.
        if matches!(response, WebhookResponse::Queued { .. })
            && !matches!(hook.module.view().state, State::Backoff | State::Stopped | State::Failed)
            && let waiting = timeout(hook.answer_timeout(), settled.changed())
            && let Some(Ok(_)) = self.shared.queues.stopping.run_until_cancelled(waiting).await
            && let Ok(Some(item)) = self.shared.queues.item(&names.item).await
            && let Ok(Progress { reading: Some(reading), .. }) = Progress::of(&item)
        {
            return Ok(WebhookResponse::Read { id: names.item, events: reading.event_count() });
        }
        Ok(response)
    }

    pub(super) async fn manifest(&self, module: &Module) -> Result<Arc<Manifest>> {
        if let Ok(Some(manifest)) = self.manifests.get(module).await {
            return Ok(manifest);
        }
        let instance = module.ready().await;
        Ok(Arc::clone(&instance.map_err(|error| EventError::Module(unavailable(error)))?.manifest))
    }

    /// Providers differ on whether they sign a body before or after they pack it.
    async fn verify(
        &self,
        hook: &Webhook,
        request: &WebhookRequest,
        key: Option<Secret>,
    ) -> anyhow::Result<()> {
        let Some(key) = key else {
            let module = hook.module.name();
            anyhow::bail!("the webhook has no key; see `lf status`, or run `lf connect {module}`");
        };
        let Err(mismatch) = hook.verify(&request.head.headers, &request.body, &key) else {
            return Ok(());
        };
        let Some(encoding) = request.header(header::CONTENT_ENCODING) else { return Err(mismatch) };
        let (packed, encoding) = (request.body.clone(), encoding.to_owned());
        let permit = Arc::clone(&self.unpacking).acquire_owned().await?;
        let unpack = move || body::unpack(packed, Some(&encoding)).map(|body| (body, permit));
        let (body, _permit) = tokio::task::spawn_blocking(unpack).await??;
        hook.verify(&request.head.headers, &body, &key)
    }

    /// Stores a verified delivery for its module to read. The `original` of one that has had
    /// something left out is held in memory until then.
    async fn enqueue(
        &self,
        hook: &Webhook,
        names: &Names,
        delivery: StoredDelivery,
        original: Option<Content>,
    ) -> Result<WebhookResponse> {
        let mut commit = Commit::default();
        names.add_to(&mut commit, hook, delivery, ItemState::Pending)?;
        let originals = &self.reader.originals;
        let is_held = original.is_some_and(|original| originals.hold(&names.item, original));
        let is_added =
            self.inbox.commit(commit).await.map(|added| is_new(&added.unwrap_or_default()));
        if is_held && !matches!(is_added, Ok(true)) {
            originals.forget(&names.item);
        }
        let id = names.item.clone();
        Ok(if is_added? {
            WebhookResponse::Queued { id }
        } else {
            WebhookResponse::Duplicate { id }
        })
    }

    /// Handles a request that only its module can verify. The module reads it in the same call, so
    /// an accepted request is committed together with its events. `reply` is set to what the
    /// module would answer once it is.
    async fn ask_module(
        &self,
        hook: &Webhook,
        request: &WebhookRequest,
        key: Option<Secret>,
        reply: &mut Option<WebhookReply>,
    ) -> Result<WebhookResponse> {
        let (source, wire) = (self.reader.source(hook, key).await?, request.to_wire());
        let is_verified = request.head.extensions.get::<Verified>().is_some();
        loop {
            *reply = None;
            let turn = self.reader.take_turn(hook, false).await?;
            let mut reading = Reading::new(turn.checkpoint.progress.checkpoint.clone());
            let checkpoint = reading.checkpoint.as_deref();
            let contents = match source.check(&wire, checkpoint, is_verified).await? {
                Verdict::Accepted(contents, given) => {
                    *reply = given;
                    contents
                }
                Verdict::Refused(status) => {
                    let reason = format!("the module's `checkInbound` refused it with {status}");
                    return Ok(WebhookResponse::Unverified { status, reason });
                }
                Verdict::Reply(reply) => return Ok(WebhookResponse::Reply(reply)),
            };
            let delivery_id = contents.delivery_id.as_deref().map(str::as_bytes);
            let names = Names::new(hook, delivery_id.or(hook.delivery_id(request)));
            if self.is_resend(hook, &names).await? {
                return Ok(WebhookResponse::Duplicate { id: names.item });
            }
            let vault = self.credentials.vault();
            let sealing = async {
                let kept = kept::request(hook, request).await?;
                anyhow::Ok((delivery::seal(vault, &names.item, &kept).await?, kept == wire))
            };
            let sealed = sealing.await.map_err(|error| format!("{error:#}"));
            let content =
                sealed.clone().map_or_else(Content::Lost, |(kept, _)| Content::Sealed(kept));
            let committing = async {
                let mut commit =
                    self.reader.prepare(hook, &names.item, &contents, &mut reading, true).await?;
                let reading = Some(reading.clone());
                let delivery = StoredDelivery { reading, ..names.describe(request, content) };
                names.add_to(&mut commit, hook, delivery, ItemState::Done)?;
                commit.swaps.extend(turn.checkpoint.advance(contents.checkpoint.clone())?);
                self.inbox.commit(commit).await
            };
            return match (committing.await, sealed) {
                (Ok(None), _) => continue,
                (Ok(Some(added)), _) if !is_new(&added) => {
                    Ok(WebhookResponse::Duplicate { id: names.item })
                }
                (Ok(Some(_)), _) => {
                    Ok(WebhookResponse::Read { id: names.item, events: reading.event_count() })
                }
                // Its events cannot be stored now, as when a listen is full, but the request may.
                (Err(_), Ok((kept, is_whole))) => {
                    let original = match is_whole {
                        true => None,
                        false => delivery::seal(vault, &names.item, &wire).await.ok(),
                    };
                    let delivery = names.describe(request, Content::Sealed(kept));
                    self.enqueue(hook, &names, delivery, original.map(Content::Sealed)).await
                }
                (Err(error), Err(_)) => Err(error),
            };
        }
    }

    /// A resend of a dead delivery replays it, as whoever pressed the provider's button would want.
    async fn is_resend(&self, hook: &Webhook, names: &Names) -> Result<bool> {
        let queues = &self.shared.queues;
        if !queues.contains(names.marker.as_deref()).await? {
            return Ok(false);
        }
        let (queue, id) = (hook.queue().to_string(), Some(names.item.clone()));
        let (from, to) = (ItemState::Dead, ItemState::Pending);
        queues.move_items(Move { queue, id, from, to, note: None }).await?;
        Ok(true)
    }
}

impl Names {
    fn new(hook: &Webhook, delivery_id: Option<&[u8]>) -> Self {
        let delivery_id = delivery_id.filter(|id| !id.is_empty());
        let name = delivery_id.map(|id| stored::name_for([hook.name().as_bytes(), id]));
        Self {
            marker: name.as_ref().map(|name| format!("dlv_{name}")),
            item: format!("whk_{}", name.unwrap_or_else(stored::fresh_name)),
            delivery_id: delivery_id.map(|id| String::from_utf8_lossy(id).into_owned()),
        }
    }

    fn describe(&self, request: &WebhookRequest, content: Content) -> StoredDelivery {
        StoredDelivery {
            delivery_id: self.delivery_id.clone(),
            content_type: request.header(header::CONTENT_TYPE).map(str::to_owned),
            size: request.body.len(),
            content,
            reading: None,
            traceparent: Span::current().traceparent(),
        }
    }

    /// The delivery is the commit's last push; see [`is_new`].
    fn add_to(
        &self,
        commit: &mut Commit,
        hook: &Webhook,
        delivery: StoredDelivery,
        state: ItemState,
    ) -> Result<()> {
        Span::current().set_text("lf.webhook.id", &self.item);
        commit.pushes.extend(self.marker.clone().map(marker));
        commit.pushes.push(delivery.to_push(&self.item, &hook.queue(), state)?);
        Ok(())
    }
}

/// Whether a commit added its delivery. Of two resends that race, only one does.
fn is_new(added: &[bool]) -> bool {
    added.last() == Some(&true)
}
