//! The RFC 6962 Merkle tree over a log.
//!
//! Commits do not update it. Upper nodes are stored when a checkpoint is requested, and lower nodes
//! are computed from entries, so a proof reads a few dozen entries and a few stored nodes.

use std::cell::RefCell;
use std::ops::ControlFlow;

use serde::{Deserialize, Serialize};
use tlog_tiles::{Hash, HashReader};

use super::node::Node;
use crate::json::Json;
use crate::primitives::Digest;
use crate::protocol::Entry;
use crate::storage::{MetadataNamespace, ReadView, StoreError, StoreResult, WriteBuffer};

/// Nodes at this level and above are stored. A node at level `n` covers `2^n` entries.
const STORED_LEVEL: u8 = 5;
/// Bounds the time for which extending the stored tree holds the write lock.
const MAX_ENTRIES_PER_COMMIT: u64 = 1 << 13;

/// Hashes the canonical `{arrived, assigned, link, seq}`: the chain link, and the fields that it
/// omits.
pub fn compute_leaf_hash(entry: &Entry, link: Digest) -> Node {
    let Entry { arrived, seq, .. } = entry;
    let assigned = entry.assigned.as_ref().map_or("{}", Json::as_str);
    Node(Digest::from_data(format!("\0{{\"arrived\":\"{arrived}\",\"assigned\":{assigned},\"link\":\"{link}\",\"seq\":{seq}}}")).0)
}

fn hash_children(left: Node, right: Node) -> Node {
    Node(tlog_tiles::node_hash(Hash(left.0), Hash(right.0)).0)
}

fn to_hashes(proof: &[Node]) -> Vec<Hash> {
    proof.iter().map(|node| Hash(node.0)).collect()
}

/// Computes the root from an inclusion proof (RFC 9162, 2.1.3.2); `None` if `path` has the wrong
/// length. A SCITT receipt signs a root that it does not contain, so `tlog_tiles::check_record`
/// cannot verify it.
pub fn compute_root_from_path(leaf: Node, index: u64, size: u64, path: &[Node]) -> Option<Node> {
    let (mut index, mut last, mut node) =
        (index, size.checked_sub(1).filter(|last| index <= *last)?, leaf);
    let mut siblings = path.iter().copied();
    while last > 0 {
        if index % 2 == 1 {
            node = hash_children(siblings.next()?, node);
        } else if index < last {
            node = hash_children(node, siblings.next()?);
        }
        (index, last) = (index / 2, last / 2);
    }
    siblings.next().is_none().then_some(node)
}

pub fn check_inclusion(entry: &Entry, proof: &[Node], size: u64, root: Node) -> bool {
    let leaf = compute_leaf_hash(entry, entry.compute_link());
    tlog_tiles::check_record(&to_hashes(proof), size, Hash(root.0), entry.seq, Hash(leaf.0)).is_ok()
}

pub fn check_consistency(
    (old_size, old_root): (u64, Node),
    (size, root): (u64, Node),
    proof: &[Node],
) -> bool {
    (1..=size).contains(&old_size)
        && size < 1 << 62
        && tlog_tiles::check_tree(&to_hashes(proof), size, Hash(root.0), old_size, Hash(old_root.0))
            .is_ok()
}

/// The right edge of an append-only tree, which is sufficient to compute its root.
#[derive(Default)]
pub struct Frontier {
    size: u64,
    /// The roots of the complete subtrees, largest first.
    subtree_roots: Vec<Node>,
}

impl Frontier {
    pub fn push(&mut self, leaf: Node) {
        let mut node = leaf;
        for _ in 0..self.size.trailing_ones() {
            node = self.subtree_roots.pop().map_or(node, |left| hash_children(left, node));
        }
        self.subtree_roots.push(node);
        self.size += 1;
    }

    pub fn root(&self) -> Node {
        self.subtree_roots
            .iter()
            .copied()
            .rev()
            .reduce(|right, left| hash_children(left, right))
            .unwrap_or(Node(Digest::from_data([]).0))
    }
}

#[derive(Serialize, Deserialize)]
struct StoredNode(Node);

impl MetadataNamespace for StoredNode {
    const NAMESPACE: &str = "tree";
}

/// The number of entries that the stored nodes cover.
#[derive(Serialize, Deserialize)]
struct StoredTreeSize(u64);

impl MetadataNamespace for StoredTreeSize {
    const NAMESPACE: &str = "tree_size";
}

pub struct Tree<'a> {
    view: &'a dyn ReadView,
    /// Preserves the store's error, which `tlog_tiles::Error` cannot carry.
    store_error: RefCell<Option<StoreError>>,
}

impl<'a> Tree<'a> {
    pub fn new(view: &'a dyn ReadView) -> Self {
        Self { view, store_error: RefCell::default() }
    }

    pub fn compute_root(&self, size: u64) -> StoreResult<Node> {
        self.convert_error(tlog_tiles::tree_hash(size, self)).map(|root| Node(root.0))
    }

    pub fn prove_inclusion(&self, seq: u64, size: u64) -> StoreResult<Vec<Node>> {
        self.convert_proof(tlog_tiles::prove_record(size, seq, self))
    }

    pub fn prove_consistency(&self, old_size: u64, size: u64) -> StoreResult<Vec<Node>> {
        self.convert_proof(tlog_tiles::prove_tree(size, old_size, self))
    }

    /// Whether enough entries have been added for another node to be stored.
    pub(crate) fn has_unstored_nodes(view: &dyn ReadView) -> StoreResult<bool> {
        Ok(get_stored_size(view)? >> STORED_LEVEL < view.head().length >> STORED_LEVEL)
    }

    /// Stores the completed nodes for up to [`MAX_ENTRIES_PER_COMMIT`] more entries.
    pub(crate) fn store_nodes(buffer: &mut WriteBuffer) -> StoreResult<()> {
        let start = get_stored_size(buffer.view())?;
        let end = buffer.view().head().length.min(start + MAX_ENTRIES_PER_COMMIT) >> STORED_LEVEL;
        for block in start >> STORED_LEVEL..end {
            for height in 0..=block.trailing_ones() {
                let (level, index) = (STORED_LEVEL + height as u8, block >> height);
                let node = Tree::new(buffer.view()).compute_node(level, index)?;
                StoredNode(node).save(buffer, &format!("{level}.{index}"), None)?;
            }
        }
        StoredTreeSize(end << STORED_LEVEL).save(buffer, "", None)
    }

    fn get_node(&self, level: u8, index: u64) -> StoreResult<Node> {
        let stored = (level >= STORED_LEVEL)
            .then(|| StoredNode::find(self.view, &format!("{level}.{index}")));
        stored
            .transpose()?
            .flatten()
            .map_or_else(|| self.compute_node(level, index), |StoredNode(node)| Ok(node))
    }

    fn compute_node(&self, level: u8, index: u64) -> StoreResult<Node> {
        if level > STORED_LEVEL {
            return Ok(hash_children(
                self.get_node(level - 1, 2 * index)?,
                self.get_node(level - 1, 2 * index + 1)?,
            ));
        }
        let mut subtree = Frontier::default();
        self.view.scan_entries(index << level..(index + 1) << level, &mut |entry| {
            subtree.push(compute_leaf_hash(&entry, entry.compute_link()));
            ControlFlow::Continue(())
        })?;
        match subtree.size == 1 << level {
            true => Ok(subtree.root()),
            false => Err(StoreError(format!(
                "corrupt store: expected {} entries from seq {}, found {}",
                1_u64 << level,
                index << level,
                subtree.size
            ))),
        }
    }

    fn convert_proof(&self, proof: Result<Vec<Hash>, tlog_tiles::Error>) -> StoreResult<Vec<Node>> {
        Ok(self.convert_error(proof)?.into_iter().map(|hash| Node(hash.0)).collect())
    }

    fn convert_error<T>(&self, result: Result<T, tlog_tiles::Error>) -> StoreResult<T> {
        result.map_err(|error| {
            self.store_error.take().unwrap_or_else(|| StoreError(error.to_string()))
        })
    }
}

fn get_stored_size(view: &dyn ReadView) -> StoreResult<u64> {
    Ok(StoredTreeSize::find(view, "")?.map_or(0, |StoredTreeSize(size)| size))
}

impl HashReader for Tree<'_> {
    fn read_hashes(&self, indexes: &[u64]) -> Result<Vec<Hash>, tlog_tiles::Error> {
        let read_hash = |&stored_index| {
            let (level, index) = tlog_tiles::split_stored_hash_index(stored_index);
            self.get_node(level, index).map(|node| Hash(node.0))
        };
        indexes.iter().map(read_hash).collect::<StoreResult<_>>().map_err(|error| {
            self.store_error.replace(Some(error));
            tlog_tiles::Error::IndexesNotInTree
        })
    }
}
