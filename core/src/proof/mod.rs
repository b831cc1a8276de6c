//! Integrity proofs for a verifier that does not trust the store: the hash chain, the Merkle tree,
//! checkpoints and SCITT statements.

mod anchor;
mod bundle;
mod chain;
mod checkpoint;
mod cose;
mod node;
mod tree;

pub use anchor::Anchor;
pub use bundle::{Bundle, ConsistencyProof, ExportHeader, InclusionProof};
pub(crate) use chain::verify_stored_chain;
pub use chain::{ChainError, ChainReport, ChainVerifier};
pub use checkpoint::Checkpoint;
pub use cose::verify_receipt;
pub(crate) use cose::{STATEMENT_CONTENT_TYPE, sign_statement};
pub use node::Node;
pub use tree::{
    Frontier, Tree, check_consistency, check_inclusion, compute_leaf_hash, compute_root_from_path,
};
