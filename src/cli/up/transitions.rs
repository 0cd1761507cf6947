//! The steps by which a host stops, hands over to another binary, or takes over from one.

use anyhow::bail;
use lf_api::upgrade::Upgrade;
use lf_supervisor::signals::Signals;

use crate::host::Host;
use crate::host::upgrade::{Launch, Plan, Successor, Takeover};
use crate::server::Server;

pub async fn stop(host: &Host, server: Server, signals: &mut Signals) -> anyhow::Result<()> {
    tracing::info!("shutting down once calls have finished; interrupt again to kill");
    let stopping = async {
        if server.serves_passed() {
            host.shutdown.finish_deliveries().await;
        }
        host.shutdown.run_after(server.drain_passed()).await;
    };
    tokio::select! {
        () = stopping => {}
        () = signals.next() => kill(host).await?,
    }
    server.finish().await;
    Ok(())
}

/// Stops the host without refusing a request. Returns `None` if it was told to stop meanwhile.
pub async fn hand_over(
    host: &Host,
    server: Server,
    signals: &mut Signals,
    mut plan: Plan,
    launch: &Launch,
) -> anyhow::Result<Option<Successor>> {
    let Upgrade { binary, to, .. } = &plan.upgrade;
    tracing::info!(
        "upgrade: handing over to lf {to} ({}) once calls have finished",
        binary.display()
    );
    let sockets = &host.addresses.sockets;
    sockets.keep(true);
    let pause = async {
        plan.begin_pause();
        server.pause().await;
        // The host's own calls may need the doors too. A webhook may need its module, so the doors
        // close before the modules stop.
        host.features.events.drain().await;
        server.pause_doors().await;
    };
    let stopping = async {
        host.shutdown.finish_deliveries().await;
        host.shutdown.run_after(pause).await;
    };
    let second_signal = async {
        signals.next().await;
        tracing::info!("shutting down instead of upgrading; interrupt again to kill");
        host.shutdown.request();
        signals.next().await;
    };
    tokio::select! {
        () = stopping => {}
        () = second_signal => kill(host).await?,
    }
    if !sockets.is_kept() {
        sockets.remove();
        server.finish().await;
        return Ok(None);
    }
    let (listeners, connections) = server.park().await?;
    Ok(Some(host.upgrades.hand_over(plan, launch, listeners, connections)))
}

/// Starts the modules that were ready before, and then serves. Returns how the upgrade has ended.
pub async fn take_over(
    host: &Host,
    server: &mut Server,
    takeover: &Takeover,
) -> anyhow::Result<Upgrade> {
    host.upgrades.record(takeover.upgrade());
    takeover.start_modules(&host.modules).await?;
    let (connections, upgrade) = takeover.commit();
    host.addresses.sockets.keep(false);
    server.resume(connections);
    let Upgrade { from, to, error, paused_ms, .. } = &upgrade;
    let waited = format!("requests waited for up to {} ms", paused_ms.unwrap_or(0));
    match error {
        Some(error) => tracing::error!(
            "upgrade: lf {from} serves on, and {waited}, since lf {to} did not start: {error}"
        ),
        None => tracing::info!("upgrade: lf {to} serves; {waited}"),
    }
    Ok(upgrade)
}

async fn kill(host: &Host) -> anyhow::Result<()> {
    host.shutdown.kill().await;
    bail!("killed the modules before they had stopped")
}
