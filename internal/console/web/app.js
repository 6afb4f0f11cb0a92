// Picks the page from the address, and keeps it fresh.

import { call, messageOf, Refusal, token } from "./api.js";
import { group, groups, topic, topics } from "./cluster.js";
import { address, h, patch, redraw } from "./dom.js";
import { setClock } from "./format.js";
import { overview } from "./overview.js";
import { nothing, notice } from "./parts.js";
import { pipeline } from "./pipeline.js";

const refreshEvery = 2000;

/** @type {Status | undefined} */
let status;
let latest = 0;
/** @type {ReturnType<typeof setTimeout> | undefined} */
let timer;
let shown = "";

function route() {
  const [section = "", ...rest] = location.hash.split("/").slice(1);
  return { section: section || "pipelines", names: rest };
}

/**
 * @param {Status} status
 * @returns {Promise<Child>}
 */
async function page(status) {
  const { section, names } = route();
  const [first, name] = names.map(decodeURIComponent);
  if (section !== "topics" && section !== "groups") return first ? pipeline(first) : overview(status);
  const title = section === "topics" ? "Topics" : "Groups";
  const cluster = first ?? status.clusters[0];
  if (cluster === undefined) return [h("h1", {}, title), nothing("The config names no cluster.")];
  const [list, one] = section === "topics" ? [topics, topic] : [groups, group];
  const heading = h("div.heading", {},
    h("h1", {}, name ?? title),
    h("nav.tabs", { "aria-label": "Clusters" }, status.clusters.map((c) => h("a", { href: address(section, c), "aria-current": c === cluster && "true" }, c))));
  if (shown !== location.hash) show([heading, nothing("Asking the cluster…")]);
  return [heading, await (name === undefined ? list(cluster) : one(cluster, name)).catch(trouble)];
}

/** @param {unknown} error */
const trouble = (error) => notice(error instanceof Refusal && error.status === 504 ? "watch" : "bad", messageOf(error));

function askForToken() {
  /** @param {Event} event */
  const onsubmit = (event) => {
    event.preventDefault();
    token.set(document.querySelector("input")?.value.replace(/[^!-~]/g, "") ?? "");
    redraw();
  };
  return h("form.panel.token", { onsubmit },
    h("h1", {}, "This daemon needs its token"),
    h("label", { for: "token" }, "Enter the value of ", h("code", {}, "http.token"), " in its config."),
    h("input", { id: "token", type: "password", autocomplete: "current-password" }),
    h("button", {}, "Open the console"),
    token.get() !== null && notice("bad", "That token was refused."));
}

/** @param {Child} content */
function show(content) {
  const { section, names } = route();
  /** @type {(name: string, label: string) => Element} */
  const tab = (name, label) => h("a", {
    href: address(name) + (name !== "pipelines" && section !== "pipelines" && names[0] ? `/${names[0]}` : ""),
    "aria-current": name === section && "page",
  }, label);
  shown = location.hash;
  patch(document.body, h("body", {},
    h("header", {},
      h("a.brand", { href: address() }, h("img", { src: "icon.svg", alt: "" }), "Lifeboat"),
      h("nav", { "aria-label": "Pages" }, tab("pipelines", "Pipelines"), tab("topics", "Topics"), tab("groups", "Groups")),
      h("span.version", {}, status?.version)),
    h("main", { id: `page${location.hash}` },
      h("div", {}, status?.reload_error && notice("bad", h("strong", {}, "The last reload was refused, so the old config is running: "), status.reload_error)),
      content)));
}

/** Old figures are never left on show: they would say that the data is safe when nobody knows. */
async function content() {
  try {
    status = /** @type {Status} */ (await call("status"));
  } catch (error) {
    status = undefined;
    return error instanceof Refusal && error.status === 401 ? askForToken() : [h("h1", {}, "Nothing is known"), trouble(error)];
  }
  setClock(status.now);
  return page(status).catch(trouble);
}

async function refresh() {
  clearTimeout(timer);
  const turn = ++latest;
  const next = await content();
  if (turn !== latest) return;
  show(next);
  if (!document.hidden) timer = setTimeout(refresh, refreshEvery);
}

for (const event of ["hashchange", "redraw", "visibilitychange"]) addEventListener(event, refresh);
refresh();
