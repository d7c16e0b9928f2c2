//! A run under a budget, from its launches to its totals.

use nvcd_records::windows::{Estimator, coarsen};
use nvcd_records::*;

const SHAPE: Shape = Shape([1; 6]);

/// A process under a budget, whose one kernel has a time and a count.
#[derive(Default)]
struct Process {
    estimator: Estimator,
    records: Vec<Record>,
    windows: u64,
}

impl Process {
    fn new() -> Self {
        let metric =
            |name: &str| Metric { name: name.into(), formula: name.into(), ..Metric::default() };
        let names = [DURATION, "count"];
        let plan = Plan {
            counters: names.map(|it| Counter::new(it, Combine::Sum)).into(),
            groups: vec![vec![0, 1]],
            metrics: names.map(metric).into(),
            ..Plan::default()
        };
        let site = |id| {
            Record::Site(Site {
                id,
                frame: None,
                module: String::new(),
                op: format!("op{id}"),
                backward: false,
            })
        };
        let kernel = Record::Kernel { id: 0, name: "k".into(), variant: None };
        let mut process = Self::default();
        for record in
            [Record::Header(Box::default()), Record::Plan(plan.into()), kernel, site(0), site(1)]
        {
            process.records.extend(process.estimator.add(&record));
        }
        process
    }

    fn read(&mut self, count: f64, site: Option<u32>, shape: Shape) {
        self.read_in_doubt(count, site, shape, Vec::new());
    }

    fn read_shared(&mut self, count: f64) {
        self.read_in_doubt(count, None, SHAPE, vec![Doubt::new(Quality::Shared, "a neighbour")]);
    }

    fn read_in_doubt(&mut self, count: f64, site: Option<u32>, shape: Shape, doubts: Vec<Doubt>) {
        let values = vec![Some(1000.0), Some(count)];
        let reading = Reading { values, doubts, ..Reading::default() };
        let (n, plan, kernel, region, context, stream, adopted, visits, nodes) = Default::default();
        let launch = Launch {
            host: None,
            n,
            plan,
            kernel,
            region,
            visits,
            site,
            shape,
            context,
            stream,
            adopted,
            nodes,
            reading,
        };
        self.estimator.add(&Record::Launch(launch));
    }

    fn end_window(&mut self, launches: u64) {
        let (plan, kernel, why) = (Some(0), Some(0), Skip::Sampled);
        let skipped = Skipped {
            plan,
            kernel,
            region: 0,
            site: None,
            shape: SHAPE,
            launches,
            why,
            nodes: None,
        };
        self.estimator.add(&Record::Skipped(skipped));
        let at = [self.windows * 2000, self.windows * 2000 + 2000];
        let window = Window { at, cost: Cost { elapsed: 2_000_000_000, ..Cost::default() } };
        self.records.extend([Record::Clock(at[1] / 1000), Record::Window(window)]);
        self.records.extend(self.estimator.close().records);
        self.windows += 1;
    }

    fn text(&self) -> Vec<u8> {
        let line = |it| serde_json::to_string(it).unwrap() + "\n";
        self.records.iter().map(line).collect::<String>().into()
    }
}

fn tally(records: &[Record], by: By) -> Tally {
    let (mut tally, mut file) = (Tally::new(by, GraphView::Whole), FileIds::default());
    records.iter().for_each(|it| tally.add(&mut file, it).unwrap());
    tally
}

/// The total and its error.
fn count(records: &[Record]) -> (f64, Option<f64>) {
    let row = tally(records, By::Kernel).rows().next().unwrap();
    (row.values[1].value.unwrap(), row.values[1].error)
}

#[test]
fn a_total_follows_a_load_that_changes() {
    let mut process = Process::new();
    // The second half has a tenth of the launches, with ten times the work each.
    for (launches, each) in [(1000, 1.0), (100, 10.0)] {
        for _ in 0..50 {
            (0..10).for_each(|_| process.read(each, None, SHAPE));
            process.end_window(launches - 10);
        }
    }
    assert_eq!(count(&process.records).0, 100_000.0);
    let tally = tally(&process.records, By::Kernel);
    let value = &tally.total()[1];
    assert_eq!((value.quality, value.coverage), (Quality::Estimated, 1000.0 / 55_000.0));
    assert_eq!((tally.accounts.measured, tally.accounts.between_samples), (1000, 54_000));
}

#[test]
fn a_kernel_is_missing_until_it_is_read_and_has_no_error_until_it_is_read_again() {
    let mut process = Process::new();
    process.end_window(5);
    assert_eq!(tally(&process.records, By::Kernel).total()[1].quality, Quality::Missing);
    process.read(3.0, None, SHAPE);
    process.end_window(4);
    assert_eq!(count(&process.records), (30.0, None));
    process.read(3.0, None, SHAPE);
    process.end_window(9);
    assert_eq!(count(&process.records), (60.0, Some(0.0)));
}

#[test]
fn shared_readings_count_only_once_two_windows_in_a_row_have_no_others() {
    let mut process = Process::new();
    let mut window = |readings: &[f64]| {
        for &count in readings {
            if count > 1.0 { process.read_shared(count) } else { process.read(count, None, SHAPE) }
        }
        process.end_window(10 - readings.len() as u64);
        let total = &tally(&process.records, By::Kernel).total()[1];
        (total.value.unwrap(), total.quality)
    };
    assert_eq!(window(&[5.0, 1.0, 5.0]), (10.0, Quality::Estimated));
    assert_eq!(window(&[5.0, 5.0]), (20.0, Quality::Estimated));
    assert_eq!(window(&[5.0, 1.0]), (30.0, Quality::Estimated));
    assert_eq!(window(&[5.0]), (40.0, Quality::Estimated));
    assert_eq!(window(&[]), (50.0, Quality::Estimated));
    assert_eq!(window(&[5.0]), (100.0, Quality::Shared));
}

/// The share of runs whose total is within two of its errors. `level` is given the window and a
/// random number, and gives the work of a launch there. A run has about `bursts` bursts.
fn share_within_two_errors(bursts: u64, level: impl Fn(f64, f64) -> f64) -> f64 {
    const RUNS: usize = 400;
    let mut state = bursts;
    let mut random = || {
        state =
            state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (state >> 11) as f64 / (1_u64 << 53) as f64
    };
    let mut is_within = |_: &usize| {
        let (mut process, mut truth) = (Process::new(), 0.0);
        for window in 0..3 * bursts {
            // A window has 20 stretches of 50 like launches, and a burst takes one.
            let stretches = [(); 20].map(|()| level(window as f64, random()));
            truth += 50.0 * stretches.iter().sum::<f64>();
            let has_burst = window % 3 == 0 && window < 6 || random() < 1.0 / 3.0;
            (0..50).filter(|_| has_burst).for_each(|_| process.read(stretches[0], None, SHAPE));
            process.end_window(if has_burst { 950 } else { 1000 });
        }
        let (total, error) = count(&process.records);
        (total - truth).abs() <= 2.0 * error.unwrap()
    };
    (0..RUNS).filter(&mut is_within).count() as f64 / RUNS as f64
}

#[test]
fn about_95_percent_of_totals_are_within_two_errors() {
    for bursts in [4, 40] {
        let steady = share_within_two_errors(bursts, |_, random| 100.0 + 50.0 * random);
        let rising =
            share_within_two_errors(bursts, |window, random| 100.0 + 5.0 * window + 10.0 * random);
        assert!((0.92..1.0).contains(&steady) && rising >= 0.92, "{bursts}: {steady}, {rising}");
    }
}

#[test]
fn launches_between_bursts_are_shared_among_sites_as_those_in_bursts_were() {
    let mut process = Process::new();
    for _ in 0..10 {
        [(1.0, 0), (1.0, 0), (1.0, 0), (9.0, 1)]
            .iter()
            .for_each(|it| process.read(it.0, Some(it.1), SHAPE));
        process.end_window(36);
    }
    let tally = tally(&process.records, By::Site);
    let figures = |(_, row): (_, Row)| {
        (row.launches, row.values[1].value.unwrap().round(), row.values[1].error)
    };
    let rows =
        Vec::from_iter(tally.grouped(|it| vec![&it.site.unwrap().op]).into_iter().map(figures));
    assert_eq!(rows, [(300, 300.0, None), (100, 900.0, None)]);
}

fn parsed(text: &[u8]) -> Vec<Record> {
    serde_json::Deserializer::from_slice(text).into_iter().map(Result::unwrap).collect()
}

fn digest(records: &[Record]) -> u32 {
    let mut digest = Digest::default();
    records.iter().for_each(|it| digest.add(it));
    digest.value()
}

#[test]
fn merging_keeps_every_total_and_the_latest_windows_however_often_it_is_done() {
    // The second program's shapes never come again, so they have to go too.
    for shapes in [1, u32::MAX] {
        let (mut process, mut stored, mut change) = (Process::new(), Vec::new(), 0_u32);
        let mut all = Vec::new();
        for window in 0..3000 {
            process.read(f64::from(window % 7), None, SHAPE);
            process.read(1.0, None, Shape([1 + window % shapes, 1, 1, 1, 1, 2]));
            process.end_window(100);
            let new = process.text();
            all.append(&mut process.records);
            stored.extend(&new);
            if stored.len() > 50_000 {
                let merged = coarsen(&stored, 20_000).unwrap();
                assert!(merged.text.len() <= 20_000 && merged.text.ends_with(&new));
                (stored, change) = (merged.text, change.wrapping_add(merged.digest_change));
            }
        }
        let kept = parsed(&stored);
        assert_eq!(digest(&kept), digest(&all).wrapping_add(change));
        let [whole, merged] = [&all, &kept].map(|it| tally(it, By::Kernel));
        assert_eq!((&merged.accounts, merged.cost), (&whole.accounts, whole.cost));
        assert_eq!(count(&kept).0, count(&all).0);
        assert!(
            shapes > 1 || (count(&kept).1.unwrap() / count(&all).1.unwrap() - 1.0).abs() < 1e-4
        );
        assert!(kept.iter().filter(|it| matches!(it, Record::Window(_))).count() > 15);
    }
}

#[test]
fn a_follower_takes_each_record_once_though_the_file_is_written_anew() {
    // One keeps up, and stops in the middle of windows. The other falls behind what stays unmerged.
    for (every, keeps_up) in [(1, true), (7, true), (170, false)] {
        let folder = tempfile::tempdir().unwrap();
        let (path, mut process) = (folder.path().join("a.jsonl"), Process::new());
        let (mut tail, mut tally) =
            (Tail::<FileIds>::new(&path), Tally::new(By::Kernel, GraphView::Whole));
        let mut stored = Vec::new();
        for window in 0..=680 {
            process.read(1.0, None, SHAPE);
            process.end_window(9);
            stored.extend(process.text());
            process.records.clear();
            if stored.len() > 30_000 {
                stored = coarsen(&stored, 15_000).unwrap().text;
            }
            if window % every == 0 || window == 680 {
                let unwritten = if window % 2 == 1 { 20 } else { 0 };
                std::fs::write(&path, &stored[..stored.len() - unwritten]).unwrap();
                tail.poll(|file, record| tally.add(file, record)).unwrap();
            }
        }
        assert_eq!(tail.damaged_lines, 0);
        let seen = tally.accounts.seen;
        assert!(seen == 6810 || (!keeps_up && (3000..6810).contains(&seen)), "{every}: {seen}");
    }
}
