// One pipeline's page.

import { call, messageOf } from "./api.js";
import { chart, timeline } from "./charts.js";
import { h, redraw } from "./dom.js";
import { bytes, compact, count, duration, moment, number } from "./format.js";
import { card } from "./overview.js";
import { badge, nothing, notice, panel, table } from "./parts.js";

let refused = "";
addEventListener("hashchange", () => (refused = ""));

/** @param {string} name */
export async function pipeline(name) {
  const path = `pipelines/${encodeURIComponent(name)}`;
  /** @type {PipelineDetail} */
  const p = await call(path);
  const samples = p.samples ?? [];
  return [
    h("div.heading", {}, h("h1", {}, p.name), actions(p, path)),
    h("div", {}, refused && notice("bad", refused)),
    card(p),
    h("div.pair", {},
      panel("Throughput", chart(samples, (s) => s.bytes_per_second, (n) => `${bytes(n)}/s`, "Bytes a second")),
      panel("Records not yet saved", samples.some((s) => s.lag !== undefined)
        ? chart(samples, (s) => s.lag, compact, "Lag in offsets")
        : nothing("This is known only while the pipeline is reading a source that lists its offsets."))),
    p.sink.type === "backup" && panel("Snapshots", await call(`${path}/snapshots`).then(snapshots, (error) => notice("bad", messageOf(error)))),
    panel("Errors and notes", events(p)),
    p.runs.length > 0 && panel("Runs", runs(p)),
    p.behind.length > 0 && panel("Partitions furthest behind", behind(p)),
  ];
}

/** @type {(p: Pipeline, path: string) => Element} */
function actions(p, path) {
  /** @type {(action: string, label: string) => Element} */
  const button = (action, label) => h("button", {
    onclick: async () => {
      refused = await call(`${path}/${action}`, "POST").then(() => "", messageOf);
      redraw();
    },
  }, label);
  if (p.state === "paused") return h("div", {}, button("resume", "Resume"));
  const runnable = p.state !== "running" && p.state !== "starting" && (p.state !== "standby" || p.schedule !== undefined);
  return h("div", {}, runnable && button("run", "Run now"), button("pause", "Pause"));
}

/** @param {Snapshots} history */
function snapshots(history) {
  if (history.total === 0) return nothing("There is no snapshot yet.");
  return [
    timeline(history),
    table({
      id: "snapshots", rows: [...history.snapshots].reverse(), size: 8, empty: "",
      columns: [
        ["Time", (s) => moment(s.time)],
        ["Snapshot", (s) => h("code", {}, s.id)],
        ["Partitions", (s) => number(s.partitions), "number"],
        ["Records", (s) => number(s.records), "number"],
        ["Size", (s) => bytes(s.bytes), "number"],
        ["Gaps", gaps, "wide"],
      ],
    }),
    history.total > history.snapshots.length && nothing(`These are the latest of ${number(history.total)}; lifeboat snapshots lists them all.`),
  ];
}

/** @param {Snapshot} s */
function gaps(s) {
  const named = s.gaps.slice(0, 3).map((gap) => `${gap.topic}/${gap.partition} offsets ${number(gap.from)} to ${number(gap.to - 1)}`);
  return [
    s.behind > 0 && badge("watch", `${count(s.behind, "partition")} behind`),
    s.gaps.length > 0 ? [badge("bad", count(s.gaps.length, "gap")), " ", named.join("; "), s.gaps.length > named.length && "; …"] : !s.behind && "none",
  ];
}

/** @param {PipelineDetail} p */
const events = (p) => table({
  id: "events", rows: [...p.events].reverse(), size: 8, empty: "Nothing has gone wrong since the daemon started.",
  columns: [
    ["Time", (e) => moment(e.time)],
    ["Kind", (e) => badge(e.severity === "note" ? "plain" : e.severity === "missing" ? "watch" : "bad", e.severity)],
    ["What happened", (e) => e.text, "wide"],
    ["Times", (e) => number(e.count), "number"],
  ],
});

/** @param {PipelineDetail} p */
const runs = (p) => table({
  id: "runs", rows: [...p.runs].reverse(), size: 8, empty: "",
  columns: [
    ["Began", (r) => moment(r.began)],
    ["Outcome", (r) => [badge(r.status === "done" ? "good" : r.status === "failed" ? "bad" : r.status === "stopped" ? "plain" : "watch", r.status), " ", r.error], "wide"],
    ["Records", (r) => number(r.records), "number"],
    ["Size", (r) => bytes(r.bytes), "number"],
    ["Took", (r) => (r.seconds < 10 ? `${r.seconds.toFixed(1)} s` : duration(r.seconds)), "number"],
  ],
});

/** @param {PipelineDetail} p */
const behind = (p) => table({
  id: "behind", rows: p.behind, size: 8, empty: "",
  columns: [
    ["Partition", (b) => `${b.topic}/${b.partition}`],
    ["Held back", (b) => b.held ?? "no", "wide"],
    ["Not yet saved", (b) => number(b.lag), "number"],
  ],
});
