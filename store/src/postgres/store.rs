//! The `Store` implementation.

use std::path::PathBuf;

use chap_core::Text;
use chap_core::model::Kind;
use chap_core::storage::{Head, ReadView, Store, StoreResult, Transaction};
use parking_lot::Mutex;
use tokio_postgres::Row;

use super::bulk;
use super::cache::WorkspaceCaches;
use super::config::ConnectionConfig;
use super::connection::{Connection, Query};
use super::locks::{BEGIN_WRITE, LOCK_WORKSPACE, TRY_LOCK_WORKSPACES, compute_lock_id};
use super::pool::Pool;
use super::schema::initialise_schema;
use super::tables::{PostgresTables, decode_workspace, decode_workspaces};
use super::transaction::{WorkspaceTransaction, prefetch_objects};
use crate::common::options::IfMissing;
use crate::common::pending::PendingWrites;

const SELECT_WORKSPACES: &str = "SELECT * FROM chap_workspaces WHERE name = ANY($1)";

pub struct PostgresStore {
    pool: Pool,
    caches: Mutex<WorkspaceCaches>,
}

impl PostgresStore {
    pub fn open(url: &str, if_missing: IfMissing) -> StoreResult<Self> {
        let pool = Pool::new(ConnectionConfig::parse(url)?);
        pool.run_with_connection(
            |_| Ok(()),
            |connection, ()| initialise_schema(connection, if_missing),
        )?;
        Ok(Self { pool, caches: Mutex::default() })
    }

    fn run_transaction(
        &self,
        name: &str,
        begin: &[Query],
        operation: impl FnOnce(&mut WorkspaceTransaction) -> StoreResult<()>,
    ) -> StoreResult<()> {
        let start = |connection: &Connection| {
            connection
                .pipeline(&[begin, &[(SELECT_WORKSPACES, &[&&[name.as_bytes()][..]])]].concat())
        };
        self.pool.run_with_connection(start, |connection, mut results| {
            let workspace_rows = connection.pop_rows(&mut results)?;
            let mut transaction = self.open_workspace(
                connection,
                name,
                &decode_workspaces(connection, &workspace_rows)?,
            );
            operation(&mut transaction)?;
            self.commit(connection, vec![transaction])
        })
    }

    /// `existing` has the name, number and head of each workspace that has a row.
    fn open_workspace<'a>(
        &self,
        connection: &'a Connection,
        name: &str,
        existing: &[(Text, i64, Head)],
    ) -> WorkspaceTransaction<'a> {
        let row = existing.iter().find(|(existing_name, ..)| existing_name == name);
        let (number, head) = row.map(|(_, number, head)| (*number, *head)).unwrap_or_default();
        WorkspaceTransaction {
            name: Text::from(name),
            tables: PostgresTables { connection, number },
            pending: PendingWrites::new(head),
            pending_bytes: 0,
            cache: self.caches.lock().take(name, head).into(),
        }
    }

    fn commit(
        &self,
        connection: &Connection,
        transactions: Vec<WorkspaceTransaction>,
    ) -> StoreResult<()> {
        bulk::write_pending(
            connection,
            &Vec::from_iter(
                transactions.iter().filter_map(WorkspaceTransaction::get_pending_update),
            ),
            true,
        )?;
        let mut caches = self.caches.lock();
        for WorkspaceTransaction { name, pending, cache, .. } in transactions {
            caches.insert(name, pending.head, cache.into_inner());
        }
        Ok(())
    }
}

impl Store for PostgresStore {
    fn read(
        &self,
        workspace: &str,
        operation: &mut dyn FnMut(&dyn ReadView) -> StoreResult<()>,
    ) -> StoreResult<()> {
        self.run_transaction(
            workspace,
            &[("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", &[])],
            |transaction| operation(transaction),
        )
    }

    fn write(
        &self,
        workspace: &str,
        operation: &mut dyn FnMut(&mut dyn Transaction) -> StoreResult<()>,
    ) -> StoreResult<()> {
        let begin = [BEGIN_WRITE, (LOCK_WORKSPACE, &[&compute_lock_id(workspace)])];
        self.run_transaction(workspace, &begin, |transaction| operation(transaction))
    }

    fn supports_group_commit(&self) -> bool {
        true
    }

    fn try_write_group(
        &self,
        workspaces: &[(Text, Vec<(Kind, Text)>)],
        operation: &mut dyn FnMut(&Text, &mut dyn Transaction) -> StoreResult<()>,
    ) -> StoreResult<bool> {
        let (names, lock_ids): (Vec<_>, Vec<_>) =
            workspaces.iter().map(|(name, _)| (name.as_bytes(), compute_lock_id(name))).unzip();
        let start = |connection: &Connection| {
            connection.pipeline(&[
                BEGIN_WRITE,
                (TRY_LOCK_WORKSPACES, &[&lock_ids]),
                (SELECT_WORKSPACES, &[&names]),
            ])
        };
        let mut is_in_doubt = false;
        let result = self.pool.run_with_connection(start, |connection, mut results| {
            let existing = decode_workspaces(connection, &connection.pop_rows(&mut results)?)?;
            let lock_rows = connection.pop_rows(&mut results)?;
            let is_acquired = |(_, lock): &(_, Row)| lock.try_get(0).unwrap_or(false);
            let locked: Vec<_> = workspaces
                .iter()
                .zip(lock_rows)
                .filter(is_acquired)
                .map(|(locked, _)| locked)
                .collect();
            let mut transactions: Vec<_> = locked
                .iter()
                .map(|(name, _)| self.open_workspace(connection, name, &existing))
                .collect();
            let requested = transactions
                .iter()
                .zip(locked)
                .map(|(transaction, (_, keys))| (transaction, keys.as_slice()));
            prefetch_objects(&Vec::from_iter(requested))?;
            transactions
                .iter_mut()
                .try_for_each(|transaction| operation(&transaction.name.clone(), transaction))?;
            self.commit(connection, transactions)
                .inspect_err(|_| is_in_doubt = !connection.has_constraint_violation.get())
        });
        match result {
            Err(error) if is_in_doubt => Err(error),
            result => Ok(result.is_ok()),
        }
    }

    fn list_workspaces(&self) -> StoreResult<Vec<Text>> {
        Ok(self.get_heads(None)?.into_iter().map(|(name, _)| name).collect())
    }

    fn get_heads(&self, filter: Option<&[Text]>) -> StoreResult<Vec<(Text, Head)>> {
        let names =
            filter.map(|names| names.iter().map(|name| name.as_bytes()).collect::<Vec<_>>());
        let start = |connection: &Connection| match &names {
            Some(names) => connection.query((SELECT_WORKSPACES, &[names])),
            None => connection.query(("SELECT * FROM chap_workspaces ORDER BY name", &[])),
        };
        self.pool.run_with_connection(start, |connection, rows| {
            rows.iter()
                .map(|row| decode_workspace(connection, row).map(|(name, _, head)| (name, head)))
                .collect()
        })
    }

    fn key_path(&self) -> Option<PathBuf> {
        Some(std::env::home_dir().unwrap_or_default().join(".chap").join("checkpoint.key"))
    }

    fn close(&self) {
        self.pool.close();
    }
}

impl Drop for PostgresStore {
    fn drop(&mut self) {
        self.close();
    }
}
