// Counters over time, with the regions and kernels under them. All of a GPU's charts zoom together.
import uPlot from "uplot";
import { chosenAmong, remember, setting } from "./address.js";
import { axis, chart, drawWithin, paint } from "./chart.js";
import { action, fill, make, menu, remark } from "./elements.js";
import { counted, largest, scaled } from "./figures.js";
import { kernelColour, kernelLabel, select, selected } from "./selection.js";

const LANE_HEIGHT = 24;
const AXIS_WIDTH = 76;
const LEAST_NANOSECONDS = 100;

/** The stretch of time that some plots show. */
class TimeWindow {
  /** @type {Plot[]} */
  plots = [];
  from = 0;
  to = 0;

  /** @param {number} end */
  constructor(end) {
    this.end = Math.max(LEAST_NANOSECONDS, end);
    [this.from, this.to] = this.fitted(
      Number(setting("from")) || 0,
      Number(setting("to")) || this.end,
    );
  }

  /** @param {number} from @param {number} to */
  fitted(from, to) {
    const length = Math.min(this.end, Math.max(LEAST_NANOSECONDS, Math.round(to - from)));
    const start = Math.min(this.end - length, Math.max(0, Math.round(from)));
    return [start, start + length];
  }

  /** @param {number} from @param {number} to */
  show(from, to) {
    [this.from, this.to] = this.fitted(from, to);
    remember({ from: this.from || null, to: this.to < this.end ? this.to : null });
    for (const plot of this.plots) plot.setScale("x", { min: this.from, max: this.to });
  }

  /** Moves each edge by a share of the present length. @param {number} left @param {number} right */
  move(left, right) {
    const length = this.to - this.from;
    this.show(this.from + left * length, this.to + right * length);
  }

  /** @param {string} label @param {number} height @param {PlotOptions} own @param {import("uplot").AlignedData} data */
  chart(label, height, own, data) {
    const zoom = (/** @type {Plot} */ plot) => {
      const { left, width } = plot.select;
      // The other plots repeat the drag, and by then show the new stretch.
      if (width > 2 && plot.cursor.event)
        this.show(plot.posToVal(left, "x"), plot.posToVal(left + width, "x"));
      for (const each of this.plots)
        each.setSelect({ left: 0, top: 0, width: 0, height: 0 }, false);
    };
    /** @type {PlotOptions} */
    const options = {
      ...own,
      scales: { ...own.scales, x: { time: false, range: () => [this.from, this.to] } },
      cursor: {
        y: false,
        points: { show: false },
        drag: { setScale: false },
        sync: { key: "time" },
        bind: { dblclick: () => null },
      },
      hooks: { ...own.hooks, setSelect: [zoom] },
    };
    return chart(label, height, options, data, (plot) => {
      this.plots.push(plot);
      plot.over.addEventListener("dblclick", () => this.show(0, this.end));
    });
  }
}

/** @param {Plot} plot */
function timeAtCursor(plot) {
  const left = plot.cursor.left ?? -1;
  return left < 0 ? null : plot.posToVal(left, "x");
}

/** @param {Gpu} gpu @param {Track} track @param {TimeWindow} stretch */
function trackChart({ points }, track, stretch) {
  const peaks = track.peaks ?? track.means;
  // A step holds until the next, so each gap and the last point need an end.
  const steps = points.flatMap(([start, end], at) =>
    points[at + 1]?.[0] <= end
      ? [{ time: start, at }]
      : [
          { time: start, at },
          { time: end, at: -1 },
        ],
  );
  const reading = make("span", { class: "reading" });
  const read = (/** @type {Plot} */ plot) => {
    const time = timeAtCursor(plot);
    const shown = (/** @type {number | null | undefined} */ value) =>
      typeof value === "number" ? scaled(value, track.scale) : "no value";
    if (time === null) {
      const inView = peaks.filter(
        (peak, at) => peak !== null && points[at][1] > stretch.from && points[at][0] < stretch.to,
      );
      reading.textContent = inView.length ? `peak ${shown(largest(inView))}` : "no value";
      return;
    }
    const at = points.findIndex(([start, end]) => start <= time && time < end);
    reading.textContent =
      shown(track.means[at]) + (peaks[at] === track.means[at] ? "" : `, peak ${shown(peaks[at])}`);
  };
  const most = Math.max(track.is_percent ? 100 : 0, largest(peaks)) || 1;
  /** @type {import("uplot").Series} */
  const stepped = {
    paths: uPlot.paths.stepped?.({ align: 1, alignGaps: 1 }),
    // Gaps give up a pixel at each end, or a brief peak between two would be cut out.
    gaps: (_plot, _series, _first, _last, gaps) =>
      gaps.flatMap(([from, to]) => (to - from > 2 ? [[from + 1, to - 1]] : [])),
    points: { show: false },
  };
  /** @type {PlotOptions} */
  const options = {
    scales: { y: { range: () => [0, most] } },
    axes: [
      axis({ size: 0, values: () => [], ticks: { show: false }, space: 90 }),
      axis({
        size: AXIS_WIDTH,
        splits: () => [0, most],
        values: () => ["0", scaled(most, track.scale)],
      }),
    ],
    padding: [9, 24, 7, 0],
    series: [
      {},
      { ...stepped, stroke: () => paint("--accent"), fill: () => paint("--accent-wash"), width: 1 },
      { ...stepped, fill: () => paint("--accent-fill"), width: 0 },
    ],
    hooks: { setCursor: [read], draw: [read] },
  };
  const series = [peaks, track.means].map((values) => steps.map(({ at }) => values[at] ?? null));
  return make(
    "div",
    { class: "track" },
    make("p", {}, make("strong", {}, track.name), " ", reading),
    stretch.chart(track.name, 58, options, [steps.map(({ time }) => time), ...series]),
  );
}

/** @param {Timeline} timeline @param {Gpu} gpu @param {TimeWindow} stretch */
function lanesChart({ labels, scale }, { lanes }, stretch) {
  const names = labels.map(([name, kernel]) => (kernel === null ? name : kernelLabel(kernel)));
  const drawLanes = (/** @type {Plot} */ plot) =>
    drawWithin(plot, (pen, width) => {
      const [chosen, ink, paper] = [selected(), paint("--ink"), paint("--paper")];
      const colours = Map.groupBy(labels.keys(), (at) => kernelColour(labels[at][1]));
      const painted = new Map(
        [...colours].flatMap(([name, all]) => {
          const colour = paint(name);
          return all.map((at) => [at, colour]);
        }),
      );
      lanes.forEach(({ spans }, lane) => {
        for (const [start, end, label] of spans.filter(
          ([from, to]) => to >= stretch.from && from <= stretch.to,
        )) {
          const [left, top] = [Math.max(0, plot.valToPos(start, "x")), lane * LANE_HEIGHT + 2];
          const length = Math.min(width, plot.valToPos(end, "x")) - left;
          const isDimmed = chosen !== null && labels[label][1] !== chosen;
          pen.globalAlpha = isDimmed ? 0.3 : 1;
          pen.fillStyle = painted.get(label) ?? ink;
          pen.fillRect(left, top, Math.max(1, length > 4 ? length - 1 : length), LANE_HEIGHT - 4);
          pen.globalAlpha = 1;
          pen.fillStyle = isDimmed || kernelColour(labels[label][1]) === "--other" ? ink : paper;
          if (length > 20 && pen.measureText(names[label]).width < length - 8) {
            pen.fillText(names[label], left + 4, top + LANE_HEIGHT / 2 - 2);
          }
        }
      });
    });
  /** The spans under the cursor, by lane. One that is thinner than a pixel counts too. @param {Plot} plot */
  const pointedAt = (plot) => {
    const [time, slack] = [timeAtCursor(plot), (stretch.to - stretch.from) / plot.over.clientWidth];
    const near = (/** @type {Lane} */ { spans }, /** @type {number} */ by) =>
      time === null
        ? undefined
        : spans.find(([start, end]) => start - by <= time && time <= end + by);
    return lanes.map((lane) => near(lane, 0) ?? near(lane, slack));
  };
  const reading = make("span", { class: "reading" });
  const read = (/** @type {Plot} */ plot) => {
    const time = timeAtCursor(plot);
    const spans = pointedAt(plot).flatMap((span) => {
      if (!span) return [];
      const [start, end, label, pieces] = span;
      return `${names[label]}${pieces > 1 ? ` and ${pieces - 1} more` : ""}, ${scaled(end - start, scale)}`;
    });
    reading.textContent =
      time === null ? "" : [`at ${scaled(time, scale, 6)}`, ...spans].join(" · ");
  };
  const listen = (/** @type {Plot} */ plot) =>
    plot.over.addEventListener("click", (event) => {
      const span = pointedAt(plot)[Math.floor(event.offsetY / LANE_HEIGHT)];
      if (span && labels[span[2]][1] !== null) select(labels[span[2]][1]);
    });
  /** @type {PlotOptions} */
  const options = {
    scales: { y: { range: () => [0, Math.max(1, lanes.length)], dir: -1 } },
    axes: [
      axis({
        size: 26,
        space: 90,
        values: (_plot, splits) => splits.map((it) => scaled(it, scale, 9)),
      }),
      axis({
        size: AXIS_WIDTH,
        gap: 2,
        grid: { show: false },
        ticks: { show: false },
        splits: () => lanes.map((_, at) => at + 0.5),
        values: () => lanes.map((lane) => lane.name),
      }),
    ],
    padding: [0, 24, 0, 0],
    series: [{}, { paths: () => null, points: { show: false } }],
    hooks: { draw: [drawLanes], setCursor: [read], ready: [listen] },
  };
  return make(
    "div",
    { class: "track lanes" },
    make("p", {}, make("strong", {}, "kernels"), " ", reading),
    stretch.chart("Regions and kernels", Math.max(1, lanes.length) * LANE_HEIGHT + 26, options, [
      [0, stretch.end],
      [0, 0],
    ]),
  );
}

/** @param {Timeline} timeline */
export function timelineView(timeline) {
  const [titles, charts, buttons] = [
    timeline.gpus.map((gpu) => gpu.title),
    make("div"),
    make("span", { class: "controls" }),
  ];
  const draw = () => {
    const gpu = timeline.gpus[chosenAmong("gpu", titles)];
    const spans = gpu.lanes.flatMap((lane) => lane.spans);
    const stretch = new TimeWindow(largest([...gpu.points, ...spans].map(([, end]) => end)));
    fill(
      buttons,
      action("Zoom in", () => stretch.move(0.25, -0.25)),
      action("Zoom out", () => stretch.move(-0.5, 0.5)),
      action("Earlier", () => stretch.move(-0.5, -0.5)),
      action("Later", () => stretch.move(0.5, 0.5)),
      action("Whole run", () => stretch.show(0, stretch.end)),
    );
    const isMerged =
      gpu.tracks.some((track) => track.peaks) || spans.some(([, , , pieces]) => pieces > 1);
    fill(
      charts,
      gpu.tracks.map((track) => trackChart(gpu, track, stretch)),
      lanesChart(timeline, gpu, stretch),
      isMerged &&
        remark(
          "Neighbouring samples and short kernels are merged. The line is their peak, and the darker area their mean. --format trace keeps every one.",
        ),
      gpu.tracks_left_out &&
        remark(`${counted(gpu.tracks_left_out, "more metric")} did not fit. Choose some with -m.`),
    );
  };
  const choose = (/** @type {number} */ at) => {
    remember({ gpu: titles[at], from: null, to: null });
    draw();
  };
  draw();
  return [
    make(
      "div",
      { class: "controls" },
      titles.length > 1 && menu("GPU", titles, chosenAmong("gpu", titles), choose),
      buttons,
      make(
        "span",
        { class: "faint" },
        "Drag to zoom, point for values, and click a kernel to select it.",
      ),
    ),
    timeline.gpus_left_out &&
      remark(
        `${counted(timeline.gpus_left_out, "more GPU")} did not fit. Name one process's file to see it.`,
      ),
    charts,
  ];
}
