// A cluster's topics and groups.

import { call } from "./api.js";
import { address, h } from "./dom.js";
import { count, duration, number } from "./format.js";
import { badge, panel, table } from "./parts.js";

/** @type {(cluster: string, what: string, name?: string) => string} */
const path = (cluster, what, name) => `clusters/${encodeURIComponent(cluster)}/${what}` + (name === undefined ? "" : `?name=${encodeURIComponent(name)}`);

/** @type {(cluster: string, kind: string, name: string) => Element} */
const link = (cluster, kind, name) => h("a", { href: address(kind, cluster, name) }, name);

/** @param {string} cluster */
export async function topics(cluster) {
  /** @type {TopicRow[]} */
  const rows = await call(path(cluster, "topics"));
  return panel(`${count(rows.length, "topic")}, ${count(rows.reduce((sum, t) => sum + t.partitions, 0), "partition")}`, table({
    id: "topics", rows, search: (t) => t.name, empty: "The cluster has no topics that this user may see.",
    columns: [
      ["Topic", (t) => link(cluster, "topics", t.name), "wide"],
      ["Partitions", (t) => number(t.partitions), "number"],
      ["Replicas", (t) => number(t.replicas), "number"],
      ["Offsets held", (t) => number(t.offsets), "number"],
      ["Health", topicHealth],
    ],
  }));
}

/** @param {TopicRow} t */
function topicHealth(t) {
  if (t.leaderless) return badge("bad", `${number(t.leaderless)} without a leader`);
  return t.under_replicated ? badge("watch", `${number(t.under_replicated)} under-replicated`) : badge("good", "in sync");
}

/** @type {(cluster: string, name: string) => Promise<Child>} */
export async function topic(cluster, name) {
  /** @type {Topic} */
  const t = await call(path(cluster, "topic", name));
  return [
    panel("Configs", table({
      id: "configs", rows: Object.entries(t.configs ?? {}),
      empty: t.configs ? "The topic has the cluster's defaults." : "This user may not read the topic's configs.",
      columns: [["Name", ([key]) => h("code", {}, key)], ["Value", ([, value]) => value, "wide"]],
    })),
    panel(count(t.partitions?.length ?? 0, "partition"), table({
      id: "partitions", rows: t.partitions ?? [], empty: "The topic is still being created.",
      columns: [
        ["Partition", (p) => String(p.partition)],
        ["Leader", (p) => (p.leader < 0 ? badge("bad", "none") : String(p.leader))],
        ["Replicas", (p) => p.replicas?.join(", ")],
        ["In sync", (p) => p.in_sync?.join(", "), "wide"],
        ["First offset", (p) => number(p.start), "number"],
        ["Next offset", (p) => number(p.end), "number"],
      ],
    })),
  ];
}

/** @param {string} cluster */
export async function groups(cluster) {
  /** @type {Group[]} */
  const rows = await call(path(cluster, "groups"));
  return panel(count(rows.length, "group"), table({
    id: "groups", rows, search: (g) => g.name, empty: "The cluster has no groups that this user may see.",
    columns: [
      ["Group", (g) => link(cluster, "groups", g.name), "wide"],
      ["State", (g) => g.state],
      ["Partitions", (g) => number(g.partitions), "number"],
      ["Lag", (g) => number(g.lag), "number"],
      ["Progress", progress],
    ],
  }));
}

/** @param {Group} g */
function progress(g) {
  if (g.stalled) return badge(g.state === "Empty" ? "watch" : "bad", `stalled for ${duration(g.still_seconds)}`);
  if (g.partitions === 0) return badge("plain", "no commits");
  return g.lag ? badge("plain", "behind") : badge("good", "caught up");
}

/** @type {(cluster: string, name: string) => Promise<Child>} */
export async function group(cluster, name) {
  /** @type {Group} */
  const g = await call(path(cluster, "group", name));
  return [
    h("p.lead", {}, `${g.state}, ${count(g.lag, "offset")} behind `, progress(g)),
    panel(count(g.partitions, "partition"), table({
      id: "commits", rows: [...g.commits].sort((a, b) => b.lag - a.lag), search: (c) => c.topic, empty: "The group has committed nothing.",
      columns: [
        ["Topic", (c) => link(cluster, "topics", c.topic), "wide"],
        ["Partition", (c) => String(c.partition), "number"],
        ["Committed", (c) => number(c.offset), "number"],
        ["End", (c) => number(c.end), "number"],
        ["Lag", (c) => number(c.lag), "number"],
      ],
    })),
  ];
}
