// All that is known of the selected kernel.
import { action, make, remark } from "./elements.js";
import { colourAt, counted, dividedBar, legend } from "./figures.js";
import { remarkOnRegions } from "./regions.js";
import { report } from "./report.js";
import { adviceOf, breakable, kernelLabel, select, verdictLabel } from "./selection.js";
import { wasteInBrief } from "./source.js";
import { figureColumn, plainTable } from "./table.js";

const STALL_PREFIX = "stalled_";
const MAX_LISTED = 8;

/** @param {string} title @param {Content} content */
function topic(title, content) {
  return content && [make("h3", {}, title), content];
}

/** @param {[string, Figure][]} figures */
function figureList(figures) {
  return make(
    "dl",
    { class: "figures" },
    figures.map(([name, [, text]]) => [make("dt", {}, name), make("dd", {}, text)]),
  );
}

/** The largest of some percentages. @param {[string, Figure][]} shares */
function largestShares(shares) {
  const sorted = shares
    .filter(([, [share]]) => share)
    .sort((a, b) => (b[1][0] ?? 0) - (a[1][0] ?? 0));
  const slices = sorted.slice(0, MAX_LISTED).map(([label, [percent, text]], at) => ({
    label,
    percent: percent ?? 0,
    text,
    colour: colourAt(at),
  }));
  return slices.length && dividedBar(slices);
}

/** A trace's metrics whose names begin alike, as bars. With no `whole`, they add up to it.
 * @param {[string, Figure][]} figures @param {string} prefix @param {[string, string]} headings */
function series(figures, prefix, [across, up], whole = 0) {
  const own = figures.filter(([name, [number]]) => name.startsWith(prefix) && number !== null);
  const full = whole || own.reduce((sum, [, [number]]) => sum + (number ?? 0), 0);
  const label = (/** @type {string} */ name) =>
    name
      .slice(prefix.length)
      .replace("_up", " or more")
      .replace("_", " to ")
      .replace(/[km]$/, (unit) => ` ${unit.toUpperCase()}B`);
  /** @type {Column<[string, Figure]>[]} */
  const columns = [
    { heading: across, text: ([name]) => label(name) },
    { ...figureColumn(up, (row) => row[1]), bar: (row) => (100 * (row[1][0] ?? 0)) / full },
  ];
  return report.source?.kind === "traced" && own.length && full && plainTable(columns, own);
}

/** @param {Launched} launched */
function shapeTable({ shapes, others, streams }) {
  /** @type {Column<Launched["shapes"][number]>[]} */
  const columns = [
    { heading: "grid", text: (row) => row[0] },
    { heading: "block", text: (row) => row[1] },
    figureColumn("launches", (row) => row[2]),
    figureColumn("each", (row) => row[3]),
  ];
  const residencies = new Set(
    shapes.map(([, block, , , it]) => it && `Blocks of ${block}: ${it}.`),
  );
  const named =
    streams.length > MAX_LISTED
      ? counted(streams.length, "stream")
      : `stream${streams.length > 1 ? "s" : ""} ${streams.join(", ")}`;
  return [
    plainTable(columns, shapes),
    [...residencies].map((text) => remark(text)),
    remark(others && `${counted(others, "launch")} had other shapes. `, `On ${named}.`),
  ];
}

/** @param {Stacks["callers"][number]} callers */
function callerTable(callers) {
  /** @type {Column<Stacks["callers"][number][number]>[]} */
  const columns = [
    { heading: "caller", style: "path", text: (row) => row[0] },
    figureColumn("launches", (row) => row[1]),
    figureColumn("share", (row) => row[2]),
  ];
  return callers.length && plainTable(columns, callers);
}

/** @param {Regions} regions @param {number} kernel */
function regionList(regions, kernel) {
  const own = regions.kernels.filter((it) => it.kernel === kernel);
  const figure = (/** @type {Sums} */ sums) =>
    sums.share[0] === null ? sums.launches : sums.share;
  return (
    own.length && [
      figureList(
        own.slice(0, MAX_LISTED).map((it) => [regions.regions[it.region].path, figure(it.sums)]),
      ),
      own.length > MAX_LISTED && [
        remark(`And ${counted(own.length - MAX_LISTED, "more region")}.`),
        remarkOnRegions(regions),
      ],
    ]
  );
}

/** @param {number} at */
export function detailsOf(at) {
  const { full_name, launches, time, share, values, verdict, launched } = report.kernels[at];
  /** @type {[string, Figure][]} */
  const figures = values.map((figure, metric) => [report.metrics[metric], figure]);
  /** @type {[string, Figure][]} */
  const stalls = figures
    .filter(([name]) => name.startsWith(STALL_PREFIX))
    .map(([name, figure]) => [name.slice(STALL_PREFIX.length).replaceAll("_", " "), figure]);
  const isTimed = share[0] !== null;
  return [
    make(
      "div",
      { class: "title" },
      make("h2", {}, breakable(kernelLabel(at))),
      action("Close", () => select(null)),
    ),
    make(
      "p",
      {},
      counted(launches[0] ?? 0, "launch"),
      isTimed && ` in ${time[1]}, ${share[1]} of the GPU time`,
    ),
    verdict && [
      make("p", {}, verdictLabel(verdict)),
      adviceOf(verdict),
      isTimed && remark(`That could save up to ${verdict.gain[1]} of the GPU time.`),
    ],
    topic("Full name", full_name && make("code", { class: "full-name", tabindex: 0 }, full_name)),
    topic("Why warps wait", largestShares(stalls)),
    topic("Hit rate by cache size", series(figures, "hit_rate_", ["cache", "hit rate"], 100)),
    topic("Reuse within a block", series(figures, "distance_", ["distance", "uses"])),
    topic("Main callers", report.stacks && callerTable(report.stacks.callers[at])),
    topic("Source", report.source && wasteInBrief(report.source, at)),
    topic(
      "Instruction mix",
      report.source?.kind === "counted" && largestShares(report.source.mix[at]),
    ),
    topic("Shapes of measured launches", launched && shapeTable(launched)),
    topic(
      isTimed ? "Share of the GPU time, by region" : "Launches by region",
      report.regions && regionList(report.regions, at),
    ),
    topic("Values", [figureList(figures), legend(values.map(([, , doubt]) => doubt))]),
  ];
}
