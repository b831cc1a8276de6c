//! The closed set of stored object types.

use std::sync::Arc;

use super::claim::{Claim, TaskKey};
use super::collaboration::{Deliberation, Handoff, Whisper};
use super::evidence::{Correlation, EventCount, Invocation};
use super::indexed::{IndexEntries, Indexed};
use super::kind::Kind;
use super::member::{Invitation, Member};
use super::records::{
    IdempotencyRecord, MetadataRecord, Override, RouteDecision, SignedCall, Snapshot,
};
use super::requirement::ReviewerSet;
use super::task::Task;
use super::workspace::Workspace;
use crate::json::{Json, JsonError, ShapeError};
use crate::primitives::{Text, Timestamp};

/// A type that is stored as an [`Object`].
pub trait Model: Indexed + Clone {
    const KIND: Kind;
    fn into_object(value: Arc<Self>) -> Object;
    fn from_object(object: Object) -> Option<Arc<Self>>;
}

macro_rules! objects {
    ($($type:ident),* $(,)?) => {
        #[derive(Debug, Clone)]
        pub enum Object { $($type(Arc<$type>)),* }

        impl Kind {
            pub fn decode(self, json: &Json) -> Result<Object, ShapeError> {
                match self { $(Self::$type => json.deserialize().map(Object::$type)),* }
            }
        }

        impl Object {
            pub fn kind(&self) -> Kind {
                match self { $(Self::$type(_) => Kind::$type),* }
            }

            pub fn id(&self) -> Text {
                match self { $(Self::$type(value) => value.id()),* }
            }

            pub fn index_entries(&self) -> IndexEntries {
                match self { $(Self::$type(value) => value.index_entries()),* }
            }

            pub fn deadline(&self) -> Option<Timestamp> {
                match self { $(Self::$type(value) => value.deadline()),* }
            }

            pub fn encode(&self) -> Result<Json, JsonError> {
                match self { $(Self::$type(value) => Json::from_value(value)),* }
            }
        }

        $(impl Model for $type {
            const KIND: Kind = Kind::$type;

            fn into_object(value: Arc<Self>) -> Object {
                Object::$type(value)
            }

            fn from_object(object: Object) -> Option<Arc<Self>> {
                match object { Object::$type(value) => Some(value), _ => None }
            }
        })*
    };
}

objects! {
    Workspace, Member, Invitation, Task, Override, Whisper, Deliberation, Handoff, Snapshot,
    RouteDecision, Claim, TaskKey, IdempotencyRecord, SignedCall, MetadataRecord, Correlation, EventCount,
    Invocation, ReviewerSet,
}
