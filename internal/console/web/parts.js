// Pieces that several pages share.

import { h, redraw } from "./dom.js";
import { number } from "./format.js";

/** @type {(tone: Verdict | "plain", text: string) => Element} */
export const badge = (tone, text) => h(`span.badge.${tone}`, {}, text);

/** @type {(tone: Verdict, ...text: Child[]) => Element} */
export const notice = (tone, ...text) => h(`p.notice.${tone}`, { role: "status" }, text);

/** @type {(title: string, ...content: Child[]) => Element} */
export const panel = (title, ...content) => h("section.panel", {}, h("h2", {}, title), content);

/** @type {(...text: Child[]) => Element} */
export const nothing = (...text) => h("p.nothing", {}, text);

/**
 * @template T
 * @typedef {[title: string, cell: (row: T) => Child, style?: "number" | "wide"]} Column
 */

/** @type {Map<string, {filter: string, page: number}>} */
const views = new Map();
addEventListener("hashchange", () => views.clear());

/**
 * Shows rows a page at a time, with a search box if they can be searched.
 * @template T
 * @param {{id: string, rows: T[], columns: Column<T>[], empty: string, search?: (row: T) => string, size?: number}} table
 */
export function table({ id, rows, columns, empty, search, size = 50 }) {
  if (rows.length === 0) return nothing(empty);
  const view = views.get(id) ?? { filter: "", page: 0 };
  views.set(id, view);
  const found = rows.filter((row) => !search || search(row).toLowerCase().includes(view.filter));
  const first = Math.min(view.page, Math.max(Math.ceil(found.length / size) - 1, 0)) * size;
  const shown = found.slice(first, first + size);
  /** @param {Partial<typeof view>} changes */
  const change = (changes) => (Object.assign(view, changes), redraw());
  /** @type {(label: string, step: number, possible: boolean) => Element} */
  const turn = (label, step, possible) => h("button", { disabled: !possible && "", onclick: () => change({ page: first / size + step }) }, label);
  /** @param {Event} event */
  const oninput = ({ target }) => target instanceof HTMLInputElement && change({ filter: target.value.trim().toLowerCase(), page: 0 });
  return h("div", { id },
    search && (rows.length > 10 || view.filter !== "") && h("input", { type: "search", placeholder: "Filter by name", "aria-label": "Filter by name", oninput }),
    h("div.scroll", {}, h("table", {},
      h("thead", {}, h("tr", {}, columns.map(([title, , style = ""]) => h(`th.${style}`, { scope: "col" }, title)))),
      h("tbody", {}, shown.map((row) => h("tr", {}, columns.map(([, cell, style = ""]) => h(`td.${style}`, {}, cell(row)))))))),
    found.length === 0 && nothing("Nothing matches."),
    found.length > size && h("div.pager", {},
      `${number(first + 1)} to ${number(first + shown.length)} of ${number(found.length)}`,
      turn("Previous", -1, first > 0), turn("Next", 1, first + size < found.length)));
}
