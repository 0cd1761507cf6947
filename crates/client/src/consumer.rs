//! The loop that claims a listen's receipts, keeps their leases, and settles them.

use std::fmt::Display;
use std::pin::pin;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use lf_api::receipts::Receipt;
use tokio::select;
use tokio_util::sync::CancellationToken;
use tracing::warn;

use crate::error::Result;
use crate::listen::Listen;
use crate::retry::{LONG_POLL, QUICK_TIMEOUT, through_outages, within};

const DEFAULT_LEASE: Duration = Duration::from_secs(30);
const MAX_CLAIM: usize = 1000;
const MAX_ERROR_CHARS: usize = 1000;
/// One renewal may then fail, and the next still comes in time.
const RENEWALS_PER_LEASE: u32 = 3;

impl Listen {
    /// Hands each receipt to `handler`, up to `concurrency` (at least 1) at a time, until `stop`
    /// completes. It then lets the running handlers finish, and settles their receipts.
    ///
    /// A receipt is acked if its handler succeeds, and nacked if it fails. Its [lease](Self::lease)
    /// is renewed meanwhile, on the same task, so a handler must not block its thread. The loop
    /// waits for a host that is away, and fails only if the host refuses a claim. Outages and
    /// handlers' errors are logged with `tracing`.
    ///
    /// ```no_run
    /// # async fn example(lf: lf_client::Client) -> Result<(), lf_client::Error> {
    /// let handler = async |receipt: lf_client::Receipt| {
    ///     println!("{}", receipt.event);
    ///     Ok::<_, std::io::Error>(())
    /// };
    /// lf.listen("welcome").consume(4, tokio::signal::ctrl_c(), handler).await
    /// # }
    /// ```
    pub async fn consume<F: Future<Output = Result<(), E>>, E: Display>(
        &self,
        concurrency: usize,
        stop: impl Future,
        handler: impl Fn(Receipt) -> F,
    ) -> Result<()> {
        let stopping = CancellationToken::new();
        let (mut stop, mut running) = (pin!(stop), FuturesUnordered::new());
        let outcome = 'claiming: loop {
            // A receipt that was claimed and not started would only be kept from other consumers.
            let room = concurrency.max(1).saturating_sub(running.len()).min(MAX_CLAIM);
            // The claim outlasts the handlers that end meanwhile. Dropping it could lose receipts
            // until their lease ends.
            let mut claim = pin!(through_outages(LONG_POLL, || self.claim(room, LONG_POLL)));
            let claimed = loop {
                select! {
                    biased;
                    _ = &mut stop => break 'claiming Ok(()),
                    Some(()) = running.next() => if room == 0 { continue 'claiming },
                    claimed = &mut claim, if room > 0 => break claimed,
                }
            };
            let receipts = match claimed {
                Ok(receipts) => receipts,
                Err(error) => break Err(error),
            };
            for receipt in receipts {
                running.push(self.deliver(handler(receipt.clone()), receipt, &stopping));
            }
        };
        stopping.cancel();
        while running.next().await.is_some() {}
        outcome
    }

    /// A receipt that cannot be settled is offered again when its lease ends.
    async fn deliver<E: Display>(
        &self,
        handling: impl Future<Output = Result<(), E>>,
        receipt: Receipt,
        stopping: &CancellationToken,
    ) {
        let handled = CancellationToken::new();
        let handling = async {
            let _done = handled.drop_guard_ref();
            handling.await.err().map(|error| format!("{:.MAX_ERROR_CHARS$}", format!("{error:#}")))
        };
        let (failure, ()) = tokio::join!(handling, self.keep_lease(&receipt, &handled));
        if let Some(error) = &failure {
            warn!(receipt = receipt.id, "the handler failed: {error}");
        }
        let settle = || async {
            match &failure {
                None => self.ack([&receipt]).await,
                Some(error) => self.nack([&receipt], error).await,
            }
        };
        let settled = select! {
            biased;
            // A loop that is stopping does not wait for the host to come back.
            () = stopping.cancelled() => within(QUICK_TIMEOUT, settle()).await,
            settled = through_outages(Duration::ZERO, settle) => settled,
        };
        if let Err(error) = settled {
            warn!(receipt = receipt.id, "cannot settle it, so it will come again: {error}");
        }
    }

    async fn keep_lease(&self, receipt: &Receipt, handled: &CancellationToken) {
        let interval = self.lease.unwrap_or(DEFAULT_LEASE) / RENEWALS_PER_LEASE;
        while handled.run_until_cancelled(tokio::time::sleep(interval)).await.is_some() {
            // A renewal is never dropped, because one that came after a nack would put the retry off.
            match within(QUICK_TIMEOUT, self.renew([receipt])).await {
                Ok(0) => return warn!(receipt = receipt.id, "its lease was lost to another claim"),
                Ok(_) => {}
                Err(error) => warn!(receipt = receipt.id, "cannot renew its lease: {error}"),
            }
        }
    }
}
