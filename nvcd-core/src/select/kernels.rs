//! The kernels and graphs that a device has launched.

use crate::record::KernelName;
use crate::regions::as_text;
use crate::request::filters::NameMatch;
use rustc_hash::FxHashMap;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering};

/// Programs that build a graph for each step would otherwise get a row for each step.
const MAX_NUMBERED_GRAPHS: usize = 1000;
pub const OTHER_GRAPHS: &str = "other graphs";
const COMMUNICATING: [&str; 5] =
    ["ncclKernel", "ncclDevKernel", "ncclSymDevKernel", "ncclSymkDevKernel", "nvshmem"];

/// A kernel or a graph on one device. It lives as long as the process.
pub struct Kernel {
    pub name: KernelName,
    /// The kernel waits for others elsewhere, so running it alone or twice may hang.
    pub communicates: bool,
    /// What the kernel filters made of its name.
    pub(super) name_match: OnceLock<NameMatch>,
}

impl Kernel {
    pub fn define(text: String, is_graph: bool) -> &'static Self {
        static NEXT_ID: AtomicU32 = AtomicU32::new(0);
        let communicates = COMMUNICATING.iter().any(|mark| text.contains(mark));
        let name = KernelName { id: NEXT_ID.fetch_add(1, Ordering::Relaxed), text, is_graph };
        Box::leak(Box::new(Self { name, communicates, name_match: OnceLock::new() }))
    }
}

#[derive(Default)]
pub struct Kernels {
    by_name: FxHashMap<Box<[u8]>, &'static Kernel>,
    numbered_graphs: usize,
    other_graphs: Option<&'static Kernel>,
}

impl Kernels {
    pub fn named(&mut self, mangled: &[u8]) -> &'static Kernel {
        if let Some(known) = self.by_name.get(mangled) {
            return known;
        }
        self.by_name.entry(mangled.into()).or_insert(Kernel::define(as_text(mangled), false))
    }

    /// The name for a graph at its first launch.
    pub fn new_graph(&mut self) -> &'static Kernel {
        if self.numbered_graphs == MAX_NUMBERED_GRAPHS {
            return self
                .other_graphs
                .get_or_insert_with(|| Kernel::define(OTHER_GRAPHS.into(), true));
        }
        self.numbered_graphs += 1;
        Kernel::define(format!("graph {}", self.numbered_graphs), true)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_one_kernel_and_may_show_that_it_communicates() {
        let mut kernels = Kernels::default();
        let [first, nccl, again] =
            [&b"a"[..], b"_Z13ncclDevKernelv", b"a"].map(|it| kernels.named(it));
        assert_eq!((first.name.id, first.communicates), (again.name.id, false));
        assert!(nccl.communicates && nccl.name.id != first.name.id);
    }

    #[test]
    fn graphs_are_numbered_up_to_a_limit() {
        let mut kernels = Kernels::default();
        let graphs: Vec<_> = (0..MAX_NUMBERED_GRAPHS + 5).map(|_| kernels.new_graph()).collect();
        let names = [0, 999, 1000, 1004].map(|at| &*graphs[at].name.text);
        assert_eq!(names, ["graph 1", "graph 1000", "other graphs", "other graphs"]);
    }
}
