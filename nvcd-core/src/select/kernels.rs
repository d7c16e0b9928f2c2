//! The kernels and graphs that a device has launched.

use crate::record::KernelName;
use crate::regions::as_text;
use crate::request::filters::NameMatch;
use nvcd_records::Variant;
use rustc_hash::FxHashMap;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering};

/// Programs that build a graph for each step would otherwise get a row for each step.
const MAX_NUMBERED_GRAPHS: usize = 1000;
/// A kernel's further functions and sizes of shared memory are not told apart.
const MAX_VARIANTS: usize = 64;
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
    /// The form of its name by which `--kernel-id` counts.
    pub(super) base_name: OnceLock<&'static str>,
}

fn next_id() -> u32 {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

impl Kernel {
    pub fn define(text: String, is_graph: bool) -> &'static Self {
        let communicates = COMMUNICATING.iter().any(|mark| text.contains(mark));
        let id = next_id();
        let name = KernelName { id, stored_id: id, variant: None, text, is_graph };
        Box::leak(Box::new(Self {
            name,
            communicates,
            name_match: OnceLock::new(),
            base_name: OnceLock::new(),
        }))
    }
}

/// A function's handle and its bytes of dynamic shared memory, with the name that they have.
type KnownVariant = ((usize, u32), &'static KernelName);

#[derive(Default)]
pub struct Kernels {
    by_name: FxHashMap<Box<[u8]>, &'static Kernel>,
    /// By the kernel's id.
    variants: FxHashMap<u32, Vec<KnownVariant>>,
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

    /// The name that tells this function and this much shared memory from the kernel's others.
    pub fn variant(
        &mut self,
        kernel: &'static Kernel,
        handle: usize,
        shared: u32,
    ) -> &'static KernelName {
        let known = self.variants.entry(kernel.name.id).or_default();
        match known.iter().find(|it| it.0 == (handle, shared)) {
            Some(it) => return it.1,
            None if known.len() == MAX_VARIANTS || handle == 0 => return &kernel.name,
            None => {}
        }
        let numbers = known.iter().filter_map(|it| Some((it.0.0, it.1.variant?.function)));
        let next = numbers.clone().map(|it| it.1).max().unwrap_or(0) + 1;
        let function = numbers.clone().find(|it| it.0 == handle).map_or(next, |it| it.1);
        let (variant, text) = (Some(Variant { function, shared }), kernel.name.text.clone());
        let name =
            Box::leak(Box::new(KernelName { stored_id: next_id(), variant, text, ..kernel.name }));
        known.push(((handle, shared), name));
        name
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
    fn functions_are_numbered_and_variants_are_told_apart_up_to_a_limit() {
        let mut kernels = Kernels::default();
        let kernel = kernels.named(b"a");
        let mut variant = |handle, shared| {
            kernels.variant(kernel, handle, shared).variant.map(|it| (it.function, it.shared))
        };
        let first = [(70, 0), (50, 0), (70, 8), (50, 0)].map(|it| variant(it.0, it.1));
        assert_eq!(first, [(1, 0), (2, 0), (1, 8), (2, 0)].map(Some));
        assert_eq!((100..200).filter_map(|shared| variant(70, shared)).count(), MAX_VARIANTS - 3);
    }

    #[test]
    fn graphs_are_numbered_up_to_a_limit() {
        let mut kernels = Kernels::default();
        let graphs: Vec<_> = (0..MAX_NUMBERED_GRAPHS + 5).map(|_| kernels.new_graph()).collect();
        let names = [0, 999, 1000, 1004].map(|at| &*graphs[at].name.text);
        assert_eq!(names, ["graph 1", "graph 1000", "other graphs", "other graphs"]);
    }
}
