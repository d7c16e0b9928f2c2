// The types of ../data, which says what each field means. A test holds real pages' data to them.

type Figure = [value: number | null, text: string, doubt: number | null];
type Scale = [size: number, suffix: string][];

interface ReportData {
  program: string;
  devices: string[];
  noun: "kernel" | "region";
  metrics: string[];
  time: Figure;
  kernels: Kernel[];
  trust: Trust;
  regions: Regions | null;
  stacks: Stacks | null;
  roofline: Roofline | null;
  timeline: Timeline | null;
  history: RunHistory | null;
  ranks: Ranks | null;
  comparison: Comparison | null;
  source: Source | null;
  doubts: string[];
}

interface Kernel {
  name: string;
  full_name: string | null;
  graph: string | null;
  launches: Figure;
  time: Figure;
  share: Figure;
  values: Figure[];
  verdict: Verdict | null;
  launched: Launched | null;
}

interface Verdict {
  bound: string;
  mark: string;
  because: string;
  advice: string;
  closer: string | null;
  gain: Figure;
}

interface Stacks {
  weights: string[];
  flames: Flame[];
  callers: [caller: string, launches: Figure, share: Figure][][];
}

interface Flame {
  name: string;
  frames: { name: string; parent: number | null; kernels: number[]; values: Figure[] }[];
  left_out: number;
}

interface Launched {
  shapes: [grid: string, block: string, launches: Figure, mean: Figure, residency: string | null][];
  others: number;
  streams: number[];
}

interface Trust {
  is_complete: boolean;
  account: string;
  roster: string | null;
  filters: string[];
  problems: string[];
  notes: string[];
  qualities: [quality: string, share: Figure][];
  part: { kernels_in_run: number; share: Figure; is_filtered: boolean; left_out: number } | null;
}

interface Regions {
  regions: Region[];
  kernels: KernelInRegion[];
  regions_left_out: number;
  kernels_left_out: number;
}

interface Region {
  path: string;
  name: string;
  parent: number | null;
  sums: Sums | null;
}

interface KernelInRegion {
  region: number;
  kernel: number;
  sums: Sums;
}

interface Sums {
  launches: Figure;
  share: Figure;
  values: Figure[];
}

interface Roofline {
  unit: string;
  memory: Figure;
  roofs: [kind: string, peak: Figure][];
  scale: Scale;
  points: RooflinePoint[];
}

interface RooflinePoint {
  kernel: number;
  kind: string;
  intensity: Figure;
  rate: Figure;
  of_roof: Figure;
}

interface RunHistory {
  times: number[];
  kernels: [kernel: number | null, percentages: (number | null)[]][];
  cost: (number | null)[];
  budget: number;
}

interface Timeline {
  activity: [name: string, time: Figure, share: Figure][] | null;
  gpus: Gpu[];
  gpus_left_out: number;
  labels: [name: string, kernel: number | null][];
  scale: Scale;
}

interface Gpu {
  title: string;
  points: [start: number, end: number][];
  tracks: Track[];
  tracks_left_out: number;
  lanes: Lane[];
}

interface Track {
  name: string;
  scale: Scale;
  is_percent: boolean;
  means: (number | null)[];
  peaks: (number | null)[] | null;
}

interface Lane {
  name: string;
  spans: [start: number, end: number, label: number, pieces: number][];
}

interface Ranks {
  timed: number[];
  untimed: number;
  times: number[];
  kernel_times: number[][];
  scale: Scale;
  slowest: Slowest | null;
  spreads: [min: Figure, mean: Figure, max: Figure, imbalance: Figure, rank: number | null][][];
}

interface Slowest {
  rank: number;
  time: Figure;
  mean: Figure;
  above: Figure;
  excesses: [kernel: number, time: Figure, mean: Figure, excess: Figure][];
}

interface Comparison {
  base: string;
  warnings: string[];
  subjects: Subject[];
  metrics: MetricChanges[];
}

interface Subject {
  region: string;
  graph: string | null;
  name: string;
  kernel: number | null;
  full_name: string | null;
}

interface MetricChanges {
  name: string;
  total: Difference | null;
  trends: [trend: Trend, count: number][];
  changes: [subject: number, difference: Difference][];
  left_out: number;
}

type Trend = "better" | "worse" | "higher" | "lower" | "same" | "new" | "vanished" | "unknown";
type Difference = [
  trend: Trend,
  old: Figure | null,
  now: Figure | null,
  change: Figure,
  relative: Figure,
];

interface Source {
  kind: string;
  files: { path: string; is_found: boolean; lines: SourceLine[] }[];
  offsets: SourceLine[];
  hint: string | null;
  mix: [name: string, share: Figure][][];
}

interface SourceLine {
  place: string;
  code: string;
  counts: [executionsOrSamples: Figure, threadsOrWaiting: Figure] | null;
  findings: string[];
  kernels: number[];
}
