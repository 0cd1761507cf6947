//! What a host does as it starts, so that no connection is lost when the `secrets` slot is filled
//! or emptied.

use anyhow::Result;

use super::keeper::Keeper;
use super::stored::Credentials;

impl Credentials {
    /// Moves the store's connections and installs to the slot, and logs each that has to stay.
    pub async fn move_to_slot(&self) {
        if let Err(error) = self.try_move().await {
            tracing::warn!("the store's secrets stay there until the next start: {error:#}");
        }
    }

    async fn try_move(&self) -> Result<()> {
        let vault = self.vault();
        for (place, kept) in
            vault.installs().await?.into_iter().chain(vault.connections(None).await?)
        {
            // In the slot, an override that has ended would count again.
            if kept.contents.is_ok_and(|record| self.has_ended(&place, &record)) {
                continue;
            }
            let moved = self.exclusively(&place, self.keeper.adopt(&place)).await;
            self.note_edit();
            if let Err(error) = moved.flatten() {
                tracing::warn!("{place} stays in the store: {error:#}");
            }
        }
        Ok(())
    }

    /// Logs the connections that the slot kept while a module filled it, and that are gone now.
    pub async fn report_left_in_slot(&self) {
        for place in self.noted().await.unwrap_or_default() {
            let Some(name) = &place.name else { continue };
            if matches!(self.keeper.read(&place).await, Ok(None)) {
                tracing::warn!(
                    "{place} was kept by the `secrets` slot, which is empty now; name its module \
                     as `core.secrets` again, add the connection again, or forget it with \
                     `lf credential delete {}`",
                    shell_words::quote(name)
                );
            }
        }
    }
}
