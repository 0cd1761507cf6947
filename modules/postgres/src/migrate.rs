//! Makes a schema's tables, or brings them up to date.

use crate::database::{DISABLE_TIMEOUTS, Database};
use crate::failure::Failure;

/// The tables of the store or of the limiter. The two may share a schema.
pub(crate) struct Tables {
    pub part: &'static str,
    /// The migrations. A part's version is how many of them have run. Append, and never edit one.
    pub steps: &'static [&'static str],
}

impl Tables {
    /// Migrates in one transaction. A lock makes hosts that start together take turns.
    pub async fn migrate(&self, database: &Database) -> Result<(), Failure> {
        let Self { part, steps } = *self;
        let (mut client, _) = database.connect(|_| {}).await?;
        let (transaction, schema) = (client.transaction().await?, &database.target.schema);
        transaction
            .execute(
                "SELECT pg_advisory_xact_lock(hashtextextended($1 || '/migrate', 0))",
                &[schema],
            )
            .await?;
        // Check first, because `IF NOT EXISTS` needs the right to create even if the object exists.
        let has =
            async |sql| Ok::<_, Failure>(transaction.query_opt(sql, &[schema]).await?.is_some());
        if !has("SELECT FROM pg_namespace WHERE nspname::text = $1").await? {
            transaction
                .batch_execute(&format!("CREATE SCHEMA {}", database.target.identifier()))
                .await?;
        }
        if !has("SELECT FROM pg_tables WHERE schemaname::text = $1 AND tablename = 'lf_versions'")
            .await?
        {
            transaction.batch_execute(include_str!("common.sql")).await?;
        }

        let row = transaction
            .query_opt("SELECT version FROM lf_versions WHERE part = $1", &[&part])
            .await?;
        let found = row.map_or(Ok(0), |row| row.try_get::<_, i32>(0))? as usize;
        let missing =
            steps.get(found..).ok_or(Failure::Newer { part, found, known: steps.len() })?;
        if !missing.is_empty() {
            transaction.batch_execute(&[&[DISABLE_TIMEOUTS], missing].concat().join(";\n")).await?;
            let record = "INSERT INTO lf_versions VALUES ($1, $2) ON CONFLICT (part) DO UPDATE SET version = $2";
            transaction.execute(record, &[&part, &(steps.len() as i32)]).await?;
        }
        Ok(transaction.commit().await?)
    }
}
