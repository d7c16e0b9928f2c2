//! Graphs and nodes, by their handles. No lock is held while a subscriber is told of them.

use super::Action;
use crate::{Status, callbacks};
use nvcd_sys::{self as sys, CUgraphEdgeData};
use parking_lot::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

/// Gives the handle that was freed last to the next comer, as malloc does.
pub struct Table<T> {
    first: usize,
    slots: Vec<Option<T>>,
    free: Vec<usize>,
}

impl<T> Table<T> {
    const SPACING: usize = 64;

    pub const fn new(first: usize) -> Self {
        Self { first, slots: Vec::new(), free: Vec::new() }
    }

    pub fn insert(&mut self, value: T) -> usize {
        let at = self.free.pop().unwrap_or_else(|| {
            self.slots.push(None);
            self.slots.len() - 1
        });
        self.slots[at] = Some(value);
        self.first + at * Self::SPACING
    }

    fn index(&self, handle: usize) -> usize {
        handle.wrapping_sub(self.first) / Self::SPACING
    }

    pub fn get(&mut self, handle: usize) -> &mut T {
        let at = self.index(handle);
        self.slots.get_mut(at).and_then(Option::as_mut).unwrap_or_else(|| {
            let kind = std::any::type_name::<T>();
            crate::violation(&format!("{handle:#x} is no {kind}, or was destroyed"))
        })
    }

    pub fn remove(&mut self, handle: usize) {
        self.get(handle);
        let at = self.index(handle);
        self.slots[at] = None;
        self.free.push(at);
    }
}

#[derive(Clone, Copy)]
pub struct Edge {
    pub from: usize,
    pub to: usize,
    pub data: CUgraphEdgeData,
}

#[derive(Clone, Default)]
pub struct Graph {
    /// In the order in which they were made.
    pub nodes: Vec<usize>,
    pub edges: Vec<Edge>,
}

pub struct Node {
    /// Unlike its handle, never used again.
    pub serial: u64,
    pub action: Action,
    /// The addresses of a kernel's arguments, once a caller has asked for them.
    pub lent: Vec<usize>,
}

pub static GRAPHS: Mutex<Table<Graph>> = Mutex::new(Table::new(1 << 40));
pub static NODES: Mutex<Table<Node>> = Mutex::new(Table::new(2 << 40));

pub fn create() -> usize {
    GRAPHS.lock().insert(Graph::default())
}

pub fn read(graph: usize) -> Graph {
    GRAPHS.lock().get(graph).clone()
}

pub fn action(node: usize) -> Action {
    NODES.lock().get(node).action.clone()
}

fn about(graph: usize, node: usize) -> sys::CUpti_GraphData {
    let nodeType = NODES.lock().get(node).action.kind();
    sys::CUpti_GraphData { graph: graph as _, node: node as _, nodeType, ..Default::default() }
}

fn insert(graph: usize, mut action: Action) -> usize {
    static LAST: AtomicU64 = AtomicU64::new(0);
    if let Action::Child(child) = &mut action {
        *child = clone(*child);
    }
    let serial = LAST.fetch_add(1, Ordering::Relaxed);
    let node = NODES.lock().insert(Node { serial, action, lent: Vec::new() });
    GRAPHS.lock().get(graph).nodes.push(node);
    node
}

pub fn add(graph: usize, action: Action, after: &[usize], data: CUgraphEdgeData) -> usize {
    let to = insert(graph, action);
    GRAPHS.lock().get(graph).edges.extend(after.iter().map(|&from| Edge { from, to, data }));
    callbacks::about_node(sys::CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED, about(graph, to));
    to
}

/// Only an executable graph can be made of one with memory nodes or conditional nodes.
pub fn can_be_cloned(graph: usize) -> Status {
    use sys::{CU_GRAPH_NODE_TYPE_CONDITIONAL as IF, CU_GRAPH_NODE_TYPE_MEM_ALLOC as ALLOC};
    let forbids = |&node: &usize| {
        matches!(action(node).kind(), IF | ALLOC | sys::CU_GRAPH_NODE_TYPE_MEM_FREE)
    };
    if read(graph).nodes.iter().any(forbids) { Err(sys::CUDA_ERROR_NOT_SUPPORTED) } else { Ok(()) }
}

pub fn clone(original: usize) -> usize {
    let (source, graph) = (read(original), create());
    let mut twins = std::collections::HashMap::new();
    for old in source.nodes {
        let node = insert(graph, action(old));
        twins.insert(old, node);
        let mut data = about(graph, node);
        (data.originalGraph, data.originalNode) = (original as _, old as _);
        callbacks::about_node(sys::CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED, data);
    }
    let twin = |it: &Edge| Edge { from: twins[&it.from], to: twins[&it.to], data: it.data };
    GRAPHS.lock().get(graph).edges = source.edges.iter().map(twin).collect();
    graph
}

pub fn destroy(graph: usize) {
    for node in read(graph).nodes {
        let id = sys::CUPTI_CBID_RESOURCE_GRAPHNODE_DESTROY_STARTING;
        callbacks::about_node(id, about(graph, node));
        action(node).inner().into_iter().for_each(destroy);
        NODES.lock().remove(node);
    }
    GRAPHS.lock().remove(graph);
}
