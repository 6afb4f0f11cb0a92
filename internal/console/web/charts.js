// Draws series and timelines as SVG.

import { h } from "./dom.js";
import { clock, count, moment, now } from "./format.js";

/** @typedef {(sample: Sample) => number | undefined} Measure */

/**
 * Draws a line that breaks where nothing is known. It fills whatever box it is given.
 * @param {Sample[]} samples
 * @param {Measure} measure
 * @param {number} top the value at the upper edge
 * @param {string} label
 */
function plot(samples, measure, top, label) {
  const from = samples[0]?.t ?? 0;
  const span = Math.max((samples.at(-1)?.t ?? 0) - from, 1);
  /** @type {string[][][]} */
  const runs = [[]];
  for (const sample of samples) {
    const value = measure(sample);
    if (value === undefined) runs.push([]);
    else runs.at(-1)?.push([(((sample.t - from) / span) * 100).toFixed(2), (100 - (value / top) * 100).toFixed(2)]);
  }
  return h("svg.plot", { viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img", "aria-label": label },
    [0, 50, 100].map((y) => h("line.grid", { x1: 0, x2: 100, y1: y, y2: y })),
    runs.filter((run) => run.length > 0).map((run) => [
      h("path.area", { d: `M${run[0]?.[0]},100 L${run.join(" ")} V100` }),
      h("path.line", { d: `M${run.join(" ")} h0` }),
    ]));
}

/**
 * Returns a round number that no value is above.
 * @type {(samples: Sample[], measure: Measure) => number}
 */
function ceiling(samples, measure) {
  const most = Math.max(2, ...samples.map((sample) => measure(sample) ?? 0));
  const unit = 10 ** Math.floor(Math.log10(most));
  return unit * ([1, 2, 4, 6, 8].find((factor) => factor * unit >= most) ?? 10);
}

/** @type {(samples: Sample[], measure: Measure, label: string) => Element} */
export const sparkline = (samples, measure, label) => h("div.spark", {}, plot(samples, measure, ceiling(samples, measure), label));

/**
 * @param {Sample[]} samples
 * @param {Measure} measure
 * @param {(value: number) => string} spell
 * @param {string} label
 */
export function chart(samples, measure, spell, label) {
  const top = ceiling(samples, measure);
  return h("div.chart", {},
    h("div.scale", {}, [top, top / 2, 0].map((value) => h("span", {}, spell(value)))),
    plot(samples, measure, top, label),
    h("div.times", {}, [samples[0], samples.at(-1)].map((sample) => h("span", {}, sample && clock(sample.t)))));
}

/**
 * Draws snapshots as ticks and drills as dots, from the oldest until now.
 * @param {Snapshots} history
 */
export function timeline({ snapshots, drills }) {
  const from = Math.min(...[...snapshots, ...drills].map(({ time }) => Date.parse(time)));
  /** @param {string} time */
  const x = (time) => `${(1 + ((Date.parse(time) - from) / Math.max(now() - from, 1)) * 98).toFixed(2)}%`;
  /** @param {Snapshot} s */
  const tick = (s) => h(`line.tick.${s.gaps.length ? "bad" : s.behind ? "watch" : "good"}`, { x1: x(s.time), x2: x(s.time), y1: s.gaps.length ? 18 : 26, y2: 50 },
    h("title", {}, `${moment(s.time)}: ${count(s.records, "record")}${s.gaps.length ? `, ${count(s.gaps.length, "gap")}` : ""}`));
  return h("div.timeline", {},
    h("svg", { role: "img", "aria-label": `${count(snapshots.length, "snapshot")} and ${count(drills.length, "drill")} over time` },
      h("line.grid", { x1: 0, x2: "100%", y1: 50, y2: 50 }),
      snapshots.filter((s) => !s.gaps.length).map(tick),
      snapshots.filter((s) => s.gaps.length).map(tick), // last, so that nothing covers them
      drills.map((d) => h(`circle.${d.passed ? "good" : "bad"}`, { cx: x(d.time), cy: 8, r: 5 },
        h("title", {}, `${moment(d.time)}: the drill ${d.passed ? "passed" : "failed"}`)))),
    h("div.times", {}, h("span", {}, moment(from)), h("span", {}, "now")),
    h("div.legend", {},
      h("span.key.good", {}, "snapshot"), h("span.key.watch", {}, "still catching up"), h("span.key.bad", {}, "with a gap"),
      h("span.key.dot.good", {}, "drill passed"), h("span.key.dot.bad", {}, "drill failed")));
}
