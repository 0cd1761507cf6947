//! Ends a host: no new work, then each module once nothing needs it.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use lf_call::modules::Module;
use tokio::sync::SetOnce;
use tokio::time::Instant;

use super::Host;

/// How long a shutdown waits for permits to be given back, which would otherwise have to lapse.
const LAST_RELEASES: Duration = Duration::from_secs(2);

impl Host {
    /// Refuses new calls and starts from now on, and asks whoever runs the host to shut it down.
    pub fn close(&self) -> Instant {
        let _ = self.closing.set(Instant::now());
        self.events.stop();
        self.closing.get().copied().unwrap_or_else(Instant::now)
    }

    pub fn is_closing(&self) -> bool {
        self.closing.initialized()
    }

    pub async fn closing(&self) {
        self.closing.wait().await;
    }

    /// Drains every module at once, and stops each when all that come after it have stopped.
    pub async fn shut_down(&self) {
        let since = self.close();
        // A refresh may need its module, and a token that it has rotated exists nowhere else.
        self.refresher.settled().await;
        let modules = self.supervisor.modules();
        let stopped: Vec<_> =
            modules.iter().map(|module| (module.spec(), SetOnce::new())).collect();
        let stop = async |(module, (_, done)): (&Arc<Module>, &(_, SetOnce<()>))| {
            let dependants =
                stopped.iter().filter(|(spec, _)| spec.after.iter().any(|it| it == module.name()));
            join_all(dependants.map(|(_, done)| done.wait())).await;
            if self.fills_a_slot(module.name()) {
                self.events.settled().await;
                self.refresher.settled().await;
                let _ = tokio::time::timeout(LAST_RELEASES, self.limits.settled()).await;
            }
            let _ = module.stop(since).await;
            let _ = done.set(());
        };
        join_all(modules.iter().zip(&stopped).map(stop)).await;
        self.events.settled().await;
        self.refresher.settled().await;
        self.sockets.remove();
    }

    /// Ends every module now.
    pub async fn kill(&self) {
        self.close();
        self.supervisor.kill_all().await;
        self.sockets.remove();
    }
}
