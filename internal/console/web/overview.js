// The first screen: how much would be lost right now.

import { sparkline } from "./charts.js";
import { address, h } from "./dom.js";
import { bytes, compact, count, duration, since, until } from "./format.js";
import { badge, nothing } from "./parts.js";

const worstFirst = ["bad", "watch", "good"];

/** @param {Status} status */
export function overview({ pipelines }) {
  if (pipelines.length === 0) {
    return [h("h1", {}, "No pipelines"), nothing("This process runs none. A daemon takes them from ", h("code", {}, "pipelines"), " in its config, which it reloads on SIGHUP.")];
  }
  const sorted = [...pipelines].sort((a, b) => worstFirst.indexOf(a.verdict) - worstFirst.indexOf(b.verdict));
  return [h("h1", {}, "How much would I lose right now?"), h("p.lead", {}, answer(pipelines)), sorted.map(card)];
}

/** @param {Pipeline[]} pipelines */
function answer(pipelines) {
  const protecting = pipelines.filter((p) => p.protects);
  const unknown = protecting.filter((p) => p.loss_seconds === undefined).length;
  const troubled = pipelines.filter((p) => p.verdict !== "good").length;
  const worst = duration(Math.max(0, ...protecting.map((p) => p.loss_seconds ?? 0)));
  return [
    unknown > 0 && `${count(unknown, "pipeline")} ${unknown === 1 ? "has" : "have"} no recovery point. `,
    unknown < protecting.length && [unknown ? "For the rest, at most the last " : "At most the last ", h("strong", {}, worst), ". "],
    troubled ? `${troubled} of ${count(pipelines.length, "pipeline")} ${troubled === 1 ? "needs" : "need"} a look.` : "Every pipeline is well.",
  ];
}

/** @param {End} end */
const place = (end) => [h("span.type", {}, end.type), end.place && ` ${end.place}`];

/**
 * Sums up a pipeline.
 * @param {Pipeline} p
 */
export function card(p) {
  const samples = p.samples?.slice(-60) ?? [];
  return h(`article.card.${p.verdict}`, { id: `pipeline-${p.name}` },
    h("div.who", {},
      h("h2", {}, h("a", { href: address("pipelines", p.name) }, p.name), badge(stateTone(p), p.state)),
      h("p.route", {}, place(p.source), " → ", place(p.sink)),
      h("p.facts", {}, facts(p).map((fact) => fact && h("span", {}, fact)))),
    h("div.flow", {},
      sparkline(samples, (s) => s.bytes_per_second, "Throughput over the last five minutes"),
      h("p", {}, `${bytes(samples.at(-1)?.bytes_per_second ?? 0)}/s`)),
    h("div.loss", {}, loss(p)),
    p.error && h("p.trouble.bad", {}, p.failing_since && h("strong", {}, `Failing for ${since(p.failing_since)}: `), p.error),
    p.warning && p.warning !== p.error && h("p.trouble.watch", {}, p.warning));
}

/** @param {Pipeline} p */
function stateTone({ state }) {
  if (state === "failing" || state === "halted") return "bad";
  if (state === "paused" || state === "starting") return "watch";
  return state === "running" ? "good" : "plain";
}

/** @param {Pipeline} p */
function loss(p) {
  if (!p.protects) {
    const why = p.last_success ? "since its last success" : "no success yet";
    return [h("p.figure.quiet", {}, p.last_success ? since(p.last_success) : "–"), h("p", {}, why)];
  }
  if (p.loss_seconds === undefined) return [h("p.figure", {}, "Unknown"), h("p", {}, "no recovery point yet")];
  const objective = p.objective_seconds ?? 0;
  return [
    h("p.figure", {}, duration(p.loss_seconds)),
    h("p", {}, `would be lost${p.lag ? ` (${compact(p.lag)} records)` : ""}`),
    h("p", {}, `${p.loss_seconds > objective ? "over" : "within"} the objective of ${duration(objective)}`),
  ];
}

/** @param {Pipeline} p */
function facts(p) {
  return [
    p.partitions > 0 && count(p.partitions, "partition"),
    p.held_back > 0 && badge("watch", `${p.held_back} held back`),
    p.last_gap && badge("watch", `data was missing ${since(p.last_gap)} ago`),
    p.shards && `${p.shards.here.length} of ${count(p.shards.count, "shard")} here, ${count(p.shards.workers, "worker")}`,
    p.schedule && h("code", {}, p.schedule),
    p.after && `after ${p.after.join(", ")}`,
    p.next_run && `next ${p.error ? "try" : "run"} in ${until(p.next_run)}`,
    p.drill && badge(p.drill.passed ? "good" : "bad", `drill ${p.drill.passed ? "passed" : "failed"} ${since(p.drill.time)} ago`),
  ];
}
