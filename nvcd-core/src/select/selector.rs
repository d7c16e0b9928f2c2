//! Applies the filters, the window, `--sample` and `--first` to each launch, in that order.

use super::kernels::Kernel;
use super::unmatched::note;
use crate::os;
use crate::regions::RegionStack;
use crate::request::filters::{Filters, NameMatch, Trial};
use nvcd_records::{Shape, Skip};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

/// Kernels and regions remember what the filters made of them, so only one selector in a process
/// may have such filters.
pub struct Selector {
    filters: Filters,
    /// `--sample` and `--first` count visits to each region, not launches of each kernel.
    samples_visits: bool,
    /// Between `cudaProfilerStart` and `cudaProfilerStop`, or throughout.
    is_profiling: AtomicBool,
    keeps_to_libnvcd: AtomicBool,
    /// How many launches have passed every filter but the window.
    candidates: AtomicU64,
    calls: Mutex<Calls>,
    /// For `--kernel-id`: the launches so far under each name.
    invocations: Mutex<FxHashMap<&'static str, u64>>,
}

/// How often each kernel has been selected, by its id.
#[derive(Default)]
struct Calls {
    of_kernel: FxHashMap<u32, u64>,
    of_shape: FxHashMap<(u32, Shape), u64>,
}

#[derive(Debug, PartialEq)]
pub struct Decision {
    pub skip: Option<Skip>,
    /// The launch is the last of the window that the user asked for.
    pub closes_window: bool,
}

impl Decision {
    pub fn skip(why: Skip) -> Self {
        Self { skip: Some(why), closes_window: false }
    }
}

impl Selector {
    pub fn new(filters: Filters, samples_visits: bool) -> Self {
        let (keeps_to_libnvcd, candidates, calls, invocations) = Default::default();
        let is_profiling = filters.from_start.into();
        Self {
            filters,
            samples_visits,
            is_profiling,
            keeps_to_libnvcd,
            candidates,
            calls,
            invocations,
        }
    }

    /// Says whether the program's start or stop counts, which it does only if it is waited for.
    pub fn set_profiling(&self, is_on: bool) -> bool {
        self.is_profiling.store(is_on || self.filters.from_start, Ordering::Relaxed);
        !self.filters.from_start
    }

    /// From now on only launches in libnvcd's regions are selected, and sampling starts afresh.
    pub fn keep_to_libnvcd_regions(&self) {
        if !self.keeps_to_libnvcd.swap(true, Ordering::Relaxed) {
            *self.calls.lock() = Calls::default();
        }
    }

    pub fn decide(&self, kernel: &Kernel, shape: Shape, stack: &RegionStack) -> Decision {
        let is_named =
            self.match_name(kernel) == NameMatch::Selected && self.selects_invocation(kernel);
        if !self.selects_stack(stack) || !is_named {
            return Decision::skip(Skip::Filtered);
        }
        let mut decision = self.enter_window();
        if decision.skip.is_none() && !self.is_sampled(kernel, shape, stack) {
            decision.skip = Some(Skip::Sampled);
        }
        decision
    }

    /// Counts a launch that has passed every other filter.
    pub fn enter_window(&self) -> Decision {
        let window = &self.filters.window;
        if *window == (0..u64::MAX) {
            return Decision { skip: None, closes_window: false };
        }
        let index = self.candidates.fetch_add(1, Ordering::Relaxed);
        if window.start > 0 && [0, window.start].contains(&index) {
            note(Trial::of_number("-s", &window.start.to_string(), index > 0));
        }
        let skip = (!window.contains(&index)).then_some(Skip::Filtered);
        Decision { closes_window: skip.is_none() && index + 1 == window.end, skip }
    }

    /// Counts a launch that is within the window.
    pub fn is_sampled(&self, kernel: &Kernel, shape: Shape, stack: &RegionStack) -> bool {
        if self.samples_visits {
            self.samples_visit(stack)
        } else {
            self.samples_launch(kernel, shape)
        }
    }

    /// Whether some selected launches will be left between samples.
    pub fn thins(&self) -> bool {
        self.filters.sample > 1 || self.filters.first.is_some()
    }

    /// A filter that names the graph takes or leaves all of its kernels, but for those excluded by name.
    pub fn selects_node(&self, graph: &Kernel, kernel: &Kernel) -> bool {
        let matches = [graph, kernel].map(|it| self.match_name(it));
        let is_named =
            !matches.contains(&NameMatch::Excluded) && matches.contains(&NameMatch::Selected);
        if is_named && self.filters.counts_invocations() {
            os::warn(
                "--kernel-id does not number the kernels in graphs, so those are left out. Use -k with --first, or with -s and -c",
            );
            return false;
        }
        is_named
    }

    pub fn selects_stack(&self, stack: &RegionStack) -> bool {
        self.selects_region(stack)
            && self.is_profiling.load(Ordering::Relaxed)
            && (!self.keeps_to_libnvcd.load(Ordering::Relaxed) || stack.libnvcd_visit().is_some())
    }

    fn selects_region(&self, stack: &RegionStack) -> bool {
        let remembered = match () {
            () if self.filters.picks_nvtx_ranges() => &stack.is_selected,
            () if self.filters.picks_regions() => &stack.region.is_selected,
            () => return true,
        };
        *remembered.get_or_init(|| self.filters.selects_region(&stack.ranges(), note))
    }

    fn selects_invocation(&self, kernel: &Kernel) -> bool {
        if !self.filters.counts_invocations() || !self.is_profiling.load(Ordering::Relaxed) {
            return true;
        }
        let name =
            kernel.base_name.get_or_init(|| self.filters.base_name(&kernel.name.text).leak());
        let mut invocations = self.invocations.lock();
        let number = invocations.entry(name).or_default();
        *number += 1;
        self.filters.selects_invocation(*number, note)
    }

    fn match_name(&self, kernel: &Kernel) -> NameMatch {
        match self.filters.picks_kernels() {
            true => *kernel
                .name_match
                .get_or_init(|| self.filters.match_kernel(&kernel.name.text, note)),
            false => NameMatch::Selected,
        }
    }

    fn samples_launch(&self, kernel: &Kernel, shape: Shape) -> bool {
        let (Filters { sample, first, .. }, id) = (&self.filters, kernel.name.id);
        let count = |calls: &mut u64| std::mem::replace(calls, *calls + 1);
        (*sample == 1 || count(self.calls.lock().of_kernel.entry(id).or_default()) % sample == 0)
            && first.is_none_or(|first| {
                count(self.calls.lock().of_shape.entry((id, shape)).or_default()) < first
            })
    }

    fn samples_visit(&self, stack: &RegionStack) -> bool {
        let Filters { sample, first, .. } = self.filters;
        stack.visits.last().is_none_or(|visit| {
            *visit.is_sampled.get_or_init(|| {
                let earlier = stack.region.visits.fetch_add(1, Ordering::Relaxed);
                earlier.is_multiple_of(sample) && first.is_none_or(|it| earlier / sample < it)
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::testing::{shape, stack};
    use crate::regions::Regions;
    use crate::request::variables::{self as names, Variables};
    use nvcd_records::Per;

    fn selector(pairs: &[(&str, &str)], samples_visits: bool) -> Selector {
        let mut variables = Variables::default();
        pairs.iter().for_each(|(name, value)| variables.set(name, value));
        Selector::new(Filters::read(&variables, Per::Launch).unwrap(), samples_visits)
    }

    /// `y` measured, `Y` measured and last of the window, `f` filtered, `s` between samples.
    fn letter(decision: Decision) -> char {
        match decision.skip {
            None if decision.closes_window => 'Y',
            None => 'y',
            Some(Skip::Filtered) => 'f',
            Some(_) => 's',
        }
    }

    /// Each letter of `launches` is a launch of that kernel, and a capital has another shape.
    fn decisions(pairs: &[(&str, &str)], launches: &str) -> String {
        let (selector, root) = (selector(pairs, false), RegionStack::empty());
        let kernels = ["a", "b"].map(|name| Kernel::define(name.into(), false));
        let decide = |launch: char| {
            let kernel = kernels[usize::from(launch.eq_ignore_ascii_case(&'b'))];
            letter(selector.decide(kernel, shape(1 + u32::from(launch.is_uppercase())), &root))
        };
        launches.chars().map(decide).collect()
    }

    #[test]
    fn the_window_counts_only_launches_that_pass_the_filters() {
        let pairs =
            [(names::KERNEL_NAME, "a"), (names::LAUNCH_SKIP, "1"), (names::LAUNCH_COUNT, "2")];
        assert_eq!(decisions(&pairs, "abababa"), "ffyfYff");
    }

    #[test]
    fn sample_counts_by_kernel_and_first_by_kernel_and_shape() {
        assert_eq!(decisions(&[(names::SAMPLE, "2")], "abAbab"), "yyssyy");
        assert_eq!(decisions(&[(names::FIRST, "1")], "aAaAb"), "yyssy");
    }

    #[test]
    fn a_node_is_selected_by_its_own_name_or_by_its_graphs() {
        let selected = |pairs: &[(&str, &str)]| {
            let [graph, a, b] =
                ["graph 1", "a", "b"].map(|name| Kernel::define(name.into(), false));
            [a, b].map(|kernel| selector(pairs, false).selects_node(graph, kernel))
        };
        assert_eq!(selected(&[(names::KERNEL_NAME, "a")]), [true, false]);
        assert_eq!(
            selected(&[(names::KERNEL_NAME, "graph 1"), (names::KERNEL_EXCLUDE, "a")]),
            [false, true]
        );
        assert_eq!(selected(&[(names::KERNEL_EXCLUDE, "regex:graph")]), [false, false]);
    }

    #[test]
    fn a_sampled_visit_has_all_of_its_launches() {
        let (selector, regions) = (selector(&[(names::SAMPLE, "2")], true), Regions::default());
        let kernel = Kernel::define("a".into(), false);
        let visits = [(); 3].map(|()| stack(&regions, "step"));
        let decide = |at: usize| letter(selector.decide(kernel, shape(1), &visits[at]));
        assert_eq!([0, 0, 1, 1, 2].map(decide), ['y', 'y', 's', 's', 'y']);
    }

    #[test]
    fn a_region_filter_covers_what_is_nested_and_waits_for_profiling() {
        let pairs = [(names::REGION_INCLUDE, "regex:^b$"), (names::PROFILE_FROM_START, "off")];
        let (selector, regions) = (selector(&pairs, false), Regions::default());
        let selects = |path| selector.selects_stack(&stack(&regions, path));
        assert!(!selects("a/b"));
        assert!(selector.set_profiling(true));
        assert_eq!(["a", "a/b", "a/b/c", "ab"].map(selects), [false, true, true, false]);
    }
}
