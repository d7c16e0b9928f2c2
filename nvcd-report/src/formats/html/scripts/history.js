// A run under a budget over time: the kernels' shares one upon another, and what nvcd cost.
import uPlot from "uplot";
import { axis, chart, paint } from "./chart.js";
import { make, remark } from "./elements.js";
import { largest, swatch } from "./figures.js";
import { kernelButton, kernelColour, selected } from "./selection.js";

/** @typedef {{values: (number | null)[], colour: () => string, reading: HTMLElement}} Band */

/** Bands are stacked from the first up. Each one's reading follows the cursor, and is its mean otherwise.
 * @param {string} label @param {number} height @param {number[]} times @param {Band[]} bands @param {number} least */
function stackedChart(label, height, times, bands, least) {
  const tops = bands.map((_, count) =>
    times.map((_, point) => {
      const below = bands
        .slice(0, count + 1)
        .map(({ values }) => values.at(Math.min(point, values.length - 1)) ?? null);
      return below.includes(null) ? null : below.reduce((sum, it) => (sum ?? 0) + (it ?? 0));
    }),
  );
  const when = make("span", { class: "reading" });
  const read = (/** @type {Plot} */ plot) => {
    const left = plot.cursor.left ?? -1;
    const time = left < 0 ? null : 1000 * plot.posToVal(left, "x");
    const point = time === null ? -1 : times.slice(0, -1).findLastIndex((it) => it <= time);
    when.textContent = point < 0 ? "the mean" : new Date(times[point]).toLocaleString();
    for (const { values, reading } of bands) {
      const known = (point < 0 ? values : [values[point]]).filter((it) => it !== null);
      const mean = known.reduce((sum, it) => sum + it, 0) / known.length;
      reading.textContent = known.length ? `${mean.toFixed(mean < 1 ? 2 : 1)}%` : "no value";
    }
  };
  const drawn = bands.map(({ colour }) => ({
    paths: uPlot.paths.stepped?.({ align: 1 }),
    points: { show: false },
    fill: colour,
    width: 0,
  }));
  /** @type {PlotOptions} */
  const options = {
    scales: { y: { range: () => [0, Math.max(least, largest(tops.at(-1) ?? []))] } },
    axes: [
      axis({ space: 90 }),
      axis({ size: 56, values: (_plot, splits) => splits.map((it) => `${it}%`) }),
    ],
    cursor: { y: false, points: { show: false }, sync: { key: "history" } },
    // The highest is drawn first, and each lower one over it.
    series: [{}, ...drawn.reverse()],
    hooks: { setCursor: [read], draw: [read] },
  };
  return make(
    "div",
    { class: "track" },
    make("p", {}, make("strong", {}, label), " ", when),
    chart(label, height, options, [times.map((it) => it / 1000), ...tops.reverse()]),
  );
}

/** @param {RunHistory} history */
export function historyView({ times, kernels, cost, budget }) {
  const bands = kernels.map(([kernel, values]) => ({
    values,
    colour: () =>
      paint(selected() === null || selected() === kernel ? kernelColour(kernel) : "--rule"),
    reading: make("span", { class: "reading" }),
  }));
  const entries = kernels.map(([kernel], at) =>
    make(
      "li",
      {},
      swatch(kernelColour(kernel)),
      kernel === null ? "the rest" : kernelButton(kernel),
      make("span", { class: "share" }, " ~", bands[at].reading),
    ),
  );
  const own = {
    values: cost,
    colour: () => paint("--accent-fill"),
    reading: make("span", { class: "reading" }),
  };
  return [
    stackedChart("Time in kernels", 260, times, bands, 100),
    make("ul", { class: "bands" }, entries),
    stackedChart("nvcd's cost", 130, times, [own], 2 * budget),
    make("p", { id: "cost" }, own.reading, `, with a budget of ${Number(budget.toPrecision(6))}%`),
    remark(
      "Shares are of a process's time, and are estimated from bursts in which kernels ran alone. So kernels that overlap, or that run on several GPUs, can add up to over 100%. A kernel appears once it has been measured. Drag to zoom, and double-click to go back.",
    ),
  ];
}
