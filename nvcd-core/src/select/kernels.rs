//! The kernels and graphs that a device has launched.

use crate::cuda::events::{LaunchInfo, LaunchKind};
use crate::record::KernelName;
use crate::regions::as_text;
use rustc_hash::FxHashMap;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering};

/// Programs that build a graph for each step would otherwise get a row for each step.
const MAX_NUMBERED_GRAPHS: usize = 1000;
const COMMUNICATING: [&str; 5] =
    ["ncclKernel", "ncclDevKernel", "ncclSymDevKernel", "ncclSymkDevKernel", "nvshmem"];

/// A kernel or a graph on one device. It lives as long as the process.
pub struct Kernel {
    pub name: KernelName,
    /// The kernel waits for others elsewhere, so running it alone or twice may hang.
    pub communicates: bool,
    /// What the kernel filters made of its name.
    pub(super) is_selected: OnceLock<bool>,
}

impl Kernel {
    pub fn define(text: String, is_graph: bool) -> &'static Self {
        static NEXT_ID: AtomicU32 = AtomicU32::new(0);
        let communicates = COMMUNICATING.iter().any(|mark| text.contains(mark));
        let name = KernelName { id: NEXT_ID.fetch_add(1, Ordering::Relaxed), text, is_graph };
        Box::leak(Box::new(Self { name, communicates, is_selected: OnceLock::new() }))
    }
}

#[derive(Default)]
pub struct Kernels {
    by_name: FxHashMap<Box<[u8]>, &'static Kernel>,
    /// Each graph, by its handle. Those beyond the numbered ones share handle 0.
    graphs: FxHashMap<usize, &'static Kernel>,
}

impl Kernels {
    pub fn identify(&mut self, launch: &LaunchInfo) -> &'static Kernel {
        match launch.kind {
            LaunchKind::Graph { handle } => self.graph(handle),
            LaunchKind::Kernel | LaunchKind::MultiDevice => self.kernel(launch.name),
        }
    }

    fn kernel(&mut self, name: &[u8]) -> &'static Kernel {
        if let Some(known) = self.by_name.get(name) {
            return known;
        }
        self.by_name.entry(name.into()).or_insert(Kernel::define(as_text(name), false))
    }

    fn graph(&mut self, handle: usize) -> &'static Kernel {
        let number = self.graphs.len() + 1;
        let is_numbered = number <= MAX_NUMBERED_GRAPHS || self.graphs.contains_key(&handle);
        let name = || if is_numbered { format!("graph {number}") } else { "other graphs".into() };
        let key = if is_numbered { handle } else { 0 };
        self.graphs.entry(key).or_insert_with(|| Kernel::define(name(), true))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_one_kernel_and_may_show_that_it_communicates() {
        let mut kernels = Kernels::default();
        let [first, nccl, again] =
            [&b"a"[..], b"_Z13ncclDevKernelv", b"a"].map(|it| kernels.kernel(it));
        assert_eq!((first.name.id, first.communicates), (again.name.id, false));
        assert!(nccl.communicates && nccl.name.id != first.name.id);
    }

    #[test]
    fn graphs_are_numbered_up_to_a_limit() {
        let mut kernels = Kernels::default();
        (1..=MAX_NUMBERED_GRAPHS + 5).for_each(|handle| _ = kernels.graph(handle));
        let names = [1, 1000, 1001, 1005].map(|handle| &*kernels.graph(handle).name.text);
        assert_eq!(names, ["graph 1", "graph 1000", "other graphs", "other graphs"]);
    }
}
