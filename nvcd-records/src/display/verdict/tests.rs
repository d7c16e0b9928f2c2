use super::*;
use crate::format::{OccupancyLimit, Residency, Shape, TOO_SHORT};
use crate::totals::{Grids, Value};

/// Two launches on 132 SMs, which take 1 ms together.
fn row(blocks: u32, threads: u32, figures: &[(&str, f64)]) -> Row {
    let value = |&(metric, number): &(&str, f64)| Value {
        metric: metric.into(),
        value: Some(number),
        unit: String::new(),
        quality: Quality::Exact,
        reason: None,
        coverage: 1.0,
        error: None,
    };
    let main = Shape([blocks, 1, 1, threads, 1, 1]);
    Row {
        kernel: "k".into(),
        launches: 2,
        duration: Some(1e6),
        grids: Some(Grids { main, sms: Some(132), residency: None, count: 1, spread: 1.0 }),
        values: figures.iter().map(value).collect(),
        ..Row::default()
    }
}

fn overview(blocks: u32, [dram, issue, tensor]: [f64; 3]) -> Row {
    row(blocks, 256, &[("dram_share", dram), ("issue_share", issue), ("tensor_active", tensor)])
}

fn judge(row: &Row) -> Option<String> {
    Verdict::of(row).map(|it| format!("{} ({})", it.bound.name(), it.because))
}

/// The shares are ncu's for kernels that are built to have one limit, on an H100. Its figure for the SMs stands
/// in for the unit that each kernel uses. Occupancies are the theoretical ones.
#[test]
fn kernels_whose_limit_is_known_by_construction() {
    for (kernel, blocks, threads, [dram, l2, l1, sm], unit, occupancy, expected) in [
        ("tr_padded", 65536, 256, [83, 77, 21, 19], "issue_share", 100.0, "memory (DRAM 83%)"),
        ("spills", 4096, 256, [80, 72, 21, 7], "issue_share", 100.0, "memory (DRAM 80%)"),
        ("strided", 16384, 256, [89, 85, 10, 5], "issue_share", 100.0, "memory (DRAM 89%)"),
        ("tr_naive", 65536, 256, [15, 77, 40, 5], "issue_share", 100.0, "l2 (L2 77%)"),
        ("l2_bound", 1056, 256, [1, 87, 26, 15], "issue_share", 100.0, "l2 (L2 87%)"),
        ("tr_conflict", 65536, 256, [47, 48, 87, 11], "issue_share", 100.0, "l1 (L1 87%)"),
        ("mm_naive", 16384, 256, [0, 23, 99, 66], "issue_share", 100.0, "l1 (L1 99%)"),
        ("mm_tiled", 4096, 1024, [1, 11, 93, 77], "issue_share", 100.0, "l1 (L1 93%)"),
        ("smem_bound", 2112, 256, [0, 0, 100, 99], "issue_share", 100.0, "l1 (L1 100%)"),
        ("fp64_bound", 2112, 256, [0, 1, 0, 98], "fp64_share", 100.0, "compute (FP64 98%)"),
        (
            "sfu_bound",
            2112,
            256,
            [0, 1, 0, 100],
            "special_share",
            100.0,
            "compute (special functions 100%)",
        ),
        ("divergent", 2112, 256, [0, 1, 0, 98], "issue_share", 100.0, "compute (issue 98%)"),
        ("few_blocks", 8, 1024, [0, 0, 0, 6], "issue_share", 50.0, "grid (8 blocks on 132 SMs)"),
        ("many_regs", 2048, 128, [10, 12, 1, 4], "issue_share", 12.5, "occupancy (12% of warps)"),
        ("chase", 132, 32, [14, 20, 3, 0], "issue_share", 1.6, "grid (132 warps on 132 SMs)"),
        ("atomics", 2048, 256, [0, 1, 0, 0], "issue_share", 100.0, "latency (DRAM 0%, issue 0%)"),
    ] {
        let shares = [
            ("dram_share", dram),
            ("l2_share", l2),
            ("l1_share", l1),
            (unit, sm),
            ("tensor_share", 0),
            ("special_share", 0),
        ];
        let figures =
            [&shares.map(|(name, it)| (name, f64::from(it)))[..], &[("occupancy", occupancy)]]
                .concat();
        let row = row(blocks, threads, &figures);
        assert_eq!(judge(&row).as_deref(), Some(expected), "{kernel}");
        assert_eq!(Verdict::of(&row).unwrap().unweighed, [""; 0], "{kernel}");
    }
}

#[test]
fn tensor_cores_are_weighed_over_the_whole_gpu() {
    assert_eq!(judge(&overview(132, [30.0, 20.0, 85.0])).unwrap(), "tensor (cores 85%)");
    assert_eq!(judge(&overview(1, [0.0, 0.0, 85.0])).unwrap(), "grid (1 block on 132 SMs)");
}

#[test]
fn a_unit_that_was_not_measured_is_named_unless_another_is_saturated() {
    let doubt = |blocks, shares| {
        let verdict = Verdict::of(&overview(blocks, shares)).unwrap();
        (verdict.unweighed.join(" "), verdict.closer.unwrap_or_default())
    };
    assert_eq!(doubt(999, [88.0, 45.0, 0.0]), (String::new(), "--set memory".into()));
    assert_eq!(doubt(8, [0.0, 5.0, 0.0]), (String::new(), String::new()));
    assert_eq!(doubt(999, [3.0, 52.0, 0.0]), ("L2 L1".into(), "--set limits".into()));
    for (blocks, shares) in [(999, [30.0, 20.0, 9.0]), (100, [0.0; 3])] {
        assert_eq!(doubt(blocks, shares), ("L2 L1 a pipe".into(), "--set limits".into()));
    }
    assert_eq!(judge(&row(999, 256, &[("dram_share", 10.0), ("issue_share", 10.0)])), None);
}

#[test]
fn a_caches_traffic_can_show_that_it_is_the_limit_but_never_that_it_is_not() {
    let verdict = |l1, l2| {
        let figures = [("dram_share", 1.0), ("issue_share", 30.0), ("tensor_active", 0.0)];
        let figures = [&figures[..], &[("l1_traffic", l1), ("l2_traffic", l2)]].concat();
        let verdict = Verdict::of(&row(4096, 256, &figures)).unwrap();
        (verdict.to_string(), verdict.unweighed)
    };
    assert_eq!(verdict(91.0, 11.0), ("l1 (L1 91%)".into(), vec![]));
    assert_eq!(verdict(20.0, 65.0), ("l2? (L2 65%)".into(), vec!["L1", "a pipe"]));
    assert_eq!(verdict(20.0, 30.0).1, ["L2", "L1", "a pipe"]);
}

/// The figures are an H200's, for tr_padded, tr_naive and l2_bound.
#[test]
fn l2_is_the_limit_by_its_busiest_part_unless_it_only_passes_on_what_dram_moves() {
    let verdict = |figures: &[_]| judge(&row(4096, 256, figures)).unwrap();
    assert_eq!(verdict(&[("dram_share", 75.0), ("l2_share", 84.0)]), "memory (DRAM 75%)");
    assert_eq!(verdict(&[("dram_share", 55.0), ("l2_share", 84.0)]), "l2 (L2 84%)");
    assert_eq!(verdict(&[("l2_traffic", 21.0), ("l2_input", 77.0)]), "l2 (L2 77%)");
    assert_eq!(verdict(&[("l2_traffic", 86.0), ("l2_input", 22.0)]), "l2 (L2 86%)");
}

#[test]
fn the_headroom_ends_where_the_next_unit_is_full() {
    let headroom = |shares| Verdict::of(&overview(999, shares)).unwrap().headroom;
    assert_eq!([[88.0, 25.0, 0.0], [25.0, 12.0, 0.0]].map(headroom), [0.75, 0.75]);
    assert!(headroom([90.0, 95.0, 0.0]) < 0.11 && headroom([30.0, 10.0, 95.0]) < 0.06);
}

#[test]
fn a_brief_kernel_is_bound_by_its_launch_unless_a_timeline_cannot_see_it() {
    let mut row = Row { duration: Some(5000.0), ..overview(999, [0.0, 0.0, 90.0]) };
    row.values[2].reason = Some(TOO_SHORT.into());
    assert_eq!(judge(&row), None);
    row.values.clear();
    assert_eq!(judge(&row).unwrap(), "launch (2.50 us each)");
}

#[test]
fn low_occupancy_is_put_down_to_a_limit_that_leaves_room_for_few_warps() {
    for (occupancy, limit, expected) in [
        (12.5, OccupancyLimit::Registers, "occupancy (12% of warps, by registers)"),
        (25.0, OccupancyLimit::SharedMemory, "occupancy (12% of warps, by shared memory)"),
        (50.0, OccupancyLimit::BlockSize, "occupancy (12% of warps, by block size)"),
        (100.0, OccupancyLimit::BlockSize, "occupancy (12% of warps)"),
    ] {
        let figures = [
            ("dram_share", 10.0),
            ("issue_share", 4.0),
            ("tensor_active", 0.0),
            ("occupancy", 12.0),
        ];
        let (mut row, limit) = (row(4096, 256, &figures), Some(limit));
        row.grids.as_mut().unwrap().residency =
            Some(Residency { registers: 212, shared: 0, occupancy, limit });
        assert_eq!(judge(&row).unwrap(), expected);
    }
}
