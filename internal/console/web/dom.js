// Builds and updates the page. Nothing here parses markup, so a name or an error can only ever be text.

const drawn = new Set(["svg", "path", "line", "circle", "title"]);

/**
 * Makes an element. A tag may carry classes, as in "td.number".
 * @param {string} tag
 * @param {Record<string, string | number | false | undefined | ((event: Event) => void)>} [attributes]
 * @param {...Child} children
 * @returns {Element}
 */
export function h(tag, attributes = {}, ...children) {
  const [name = "", ...classes] = tag.split(".");
  const element = drawn.has(name) ? document.createElementNS("http://www.w3.org/2000/svg", name) : document.createElement(name);
  element.classList.add(...classes.filter(Boolean));
  for (const [key, value] of Object.entries(attributes)) {
    if (typeof value === "function") Reflect.set(element, key, value);
    else if (value !== false && value !== undefined) element.setAttribute(key, visible(String(value)));
  }
  element.append(...nodes(children));
  return element;
}

/** @type {(child: Child) => (Node | string)[]} */
function nodes(child) {
  if (Array.isArray(child)) return child.flatMap(nodes);
  if (typeof child === "string") return [visible(child)];
  return child ? [child] : [];
}

/**
 * Spells out the characters that would hide text or reorder it.
 * @param {string} text
 */
function visible(text) {
  return text.replace(/[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, (c) => `\\u${(c.codePointAt(0) ?? 0).toString(16).padStart(4, "0")}`);
}

/**
 * Makes an element the same as another in place, which keeps the focus, the selection and the scroll position.
 * @param {Element} shown
 * @param {Element} wanted
 */
export function patch(shown, wanted) {
  for (const { name } of [...shown.attributes]) if (!wanted.hasAttribute(name)) shown.removeAttribute(name);
  for (const { name, value } of wanted.attributes) if (shown.getAttribute(name) !== value) shown.setAttribute(name, value);
  for (const handler of ["onclick", "oninput", "onsubmit"]) Reflect.set(shown, handler, Reflect.get(wanted, handler));
  const children = [...wanted.childNodes];
  while (shown.childNodes.length > children.length) shown.lastChild?.remove();
  children.forEach((child, i) => {
    const old = shown.childNodes[i];
    if (!old) shown.append(child);
    else if (old.nodeName !== child.nodeName) old.replaceWith(child);
    else if (old instanceof Element && child instanceof Element) old.id === child.id ? patch(old, child) : old.replaceWith(child);
    else if (old.nodeValue !== child.nodeValue) old.nodeValue = child.nodeValue;
  });
}

/** Asks for the page to be fetched and drawn again. */
export function redraw() {
  dispatchEvent(new Event("redraw"));
}

/**
 * Returns the address of one of the console's pages.
 * @param {...string} parts
 */
export function address(...parts) {
  return "#/" + parts.map(encodeURIComponent).join("/");
}
