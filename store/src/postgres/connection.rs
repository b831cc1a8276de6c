//! One connection, whose I/O is driven by the thread that uses it.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::time::Duration;

use chap_core::storage::StoreResult;
use foldhash::HashMap;
use futures_util::TryFutureExt;
use tokio::runtime::Runtime;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::ToSql;
use tokio_postgres::{Client, Row, Statement};

use super::config::ConnectionConfig;
use super::error::describe_error;

/// The maximum wait for a pooled connection or a query's response.
pub(super) const QUERY_TIMEOUT: Duration = Duration::from_secs(60);

/// A frozen node must not keep a workspace locked, and a commit must be durable. The trigger of
/// `format_2.sql` reads `chap.format`.
const SESSION_SETTINGS: &str = "SET lock_timeout = '30s'; SET idle_in_transaction_session_timeout = '30s';
    SET plan_cache_mode = force_generic_plan; SET enable_seqscan = off; SET jit = off; SET chap.format = 2;
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'";

pub(super) type Query<'a> = (&'static str, &'a [&'a (dyn ToSql + Sync)]);

pub(super) struct Connection {
    client: Client,
    prepared: RefCell<HashMap<&'static str, Statement>>,
    pub config: Arc<ConnectionConfig>,
    /// Set by a constraint violation, after which the transaction has certainly rolled back.
    pub has_constraint_violation: Cell<bool>,
    /// Set once the store is known to have the current format. A rollback cannot leave it stale,
    /// since the pool then closes the connection.
    pub has_current_format: Cell<bool>,
    /// `None` only during `drop`.
    runtime: Option<Runtime>,
}

impl Connection {
    pub fn open(config: &Arc<ConnectionConfig>) -> StoreResult<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .map_err(|error| config.create_error(&error))?;
        let (client, io_task) =
            block_on_query(&runtime, config, config.driver_config.connect(config.tls.clone()))?;
        runtime.spawn(io_task);
        let connection = Self {
            client,
            prepared: RefCell::default(),
            config: config.clone(),
            has_constraint_violation: Cell::new(false),
            has_current_format: Cell::new(false),
            runtime: Some(runtime),
        };
        connection.execute_script(SESSION_SETTINGS).map(|()| connection)
    }

    fn block_on_query<T>(
        &self,
        operation: impl Future<Output = Result<T, tokio_postgres::Error>>,
    ) -> StoreResult<T> {
        block_on_query(
            self.runtime
                .as_ref()
                .ok_or_else(|| self.config.create_error(&"the connection is closed"))?,
            &self.config,
            operation,
        )
    }

    pub fn execute_script(&self, sql: &str) -> StoreResult<()> {
        self.block_on_query(self.client.batch_execute(sql))
    }

    fn prepare_cached(&self, sql: &'static str) -> StoreResult<Statement> {
        if let Some(statement) = self.prepared.borrow().get(sql) {
            return Ok(statement.clone());
        }
        let statement = self.block_on_query(self.client.prepare(sql))?;
        self.prepared.borrow_mut().insert(sql, statement.clone());
        Ok(statement)
    }

    pub fn query(&self, query: Query) -> StoreResult<Vec<Row>> {
        self.pop_rows(&mut self.pipeline(&[query])?)
    }

    /// Removes the last query's rows from the `results` of [`Connection::pipeline`].
    pub fn pop_rows(&self, results: &mut Vec<Vec<Row>>) -> StoreResult<Vec<Row>> {
        results.pop().ok_or_else(|| {
            self.config.create_error(&"a pipeline returned fewer results than queries")
        })
    }

    /// Sends the queries in one round trip, and returns each one's rows if all succeed.
    pub fn pipeline(&self, queries: &[Query]) -> StoreResult<Vec<Vec<Row>>> {
        let statements = queries
            .iter()
            .map(|(sql, _)| self.prepare_cached(sql))
            .collect::<StoreResult<Vec<_>>>()?;
        let requests = statements
            .iter()
            .zip(queries)
            .map(|(statement, (_, params))| self.client.query(statement, params));
        let is_violation = |state: &SqlState| state.code().starts_with("23");
        let record_violation = |error: &tokio_postgres::Error| {
            self.has_constraint_violation.set(error.code().is_some_and(is_violation))
        };
        self.block_on_query(
            futures_util::future::try_join_all(requests).inspect_err(record_violation),
        )
    }

    /// Runs `decode`, which fails only if the tables were altered.
    pub fn decode_rows<T>(
        &self,
        decode: impl FnOnce() -> Result<T, Box<dyn std::error::Error>>,
    ) -> StoreResult<T> {
        decode().map_err(|error| self.config.create_error(&format_args!("corrupt store: {error}")))
    }
}

fn block_on_query<T>(
    runtime: &Runtime,
    config: &ConnectionConfig,
    operation: impl Future<Output = Result<T, tokio_postgres::Error>>,
) -> StoreResult<T> {
    let result = runtime.block_on(async { tokio::time::timeout(QUERY_TIMEOUT, operation).await });
    result
        .map_err(|_| config.create_error(&format_args!("no response within {QUERY_TIMEOUT:?}")))?
        .map_err(|error| config.create_error(&describe_error(&error)))
}

impl Drop for Connection {
    fn drop(&mut self) {
        // A plain drop would panic on a thread that runs async tasks.
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}
