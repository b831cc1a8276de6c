//! The per-coordinator state that requests share.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use crate::engine::{EPOCH, ExecutionMode, HookResponses, IdGenerator, Options, Platform};
use crate::primitives::{Text, Timestamp};
use crate::protocol::RpcError;

/// A coordinator's options, clock and id generator.
pub(super) struct Resources {
    pub options: Options,
    pub platform: Arc<dyn Platform>,
    ids: IdGenerator,
    deterministic_clock: Option<AtomicI64>,
}

impl Resources {
    pub fn new(platform: Arc<dyn Platform>, options: Options) -> Self {
        let ids = if options.deterministic_ids {
            IdGenerator::Sequential(0.into())
        } else {
            IdGenerator::Random(Default::default())
        };
        let deterministic_clock = options.deterministic_clock.then(|| EPOCH.0.into());
        Self { options, platform, ids, deterministic_clock }
    }

    pub fn now(&self) -> Timestamp {
        match &self.deterministic_clock {
            Some(clock) => Timestamp(clock.load(Ordering::Relaxed)),
            None => self.platform.now(),
        }
    }

    /// Advances a deterministic clock by one second and returns its time; `None` for the system
    /// clock.
    pub fn tick(&self) -> Option<Timestamp> {
        let clock = self.deterministic_clock.as_ref()?;
        Some(Timestamp(clock.fetch_add(1000, Ordering::Relaxed) + 1000))
    }

    /// Generates an id that consists of `prefix`, an underscore and a ULID.
    pub fn generate_id(&self, prefix: &str) -> Result<Text, RpcError> {
        // There is no `seq` to mix in, so these ids do not use the pool, which a forked process
        // inherits.
        let unpooled = IdGenerator::Random(Default::default());
        let ids = if self.options.deterministic_ids { &self.ids } else { &unpooled };
        ids.generate_id(prefix, &*self.platform, self.now(), 0)
    }

    pub fn execution_mode<'a>(
        &'a self,
        call_index: usize,
        hook_responses: &'a [HookResponses],
    ) -> ExecutionMode<'a> {
        ExecutionMode::Live {
            ids: &self.ids,
            platform: &*self.platform,
            call_index,
            hook_responses,
        }
    }
}
