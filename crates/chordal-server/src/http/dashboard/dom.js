// Making and updating elements. What comes from the ring enters the page only as text.

/** @import {Peer} from "./api.js" */

/** @type {(id: string) => HTMLElement} */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @type {(id: string) => HTMLInputElement} */
export const field = (id) => /** @type {HTMLInputElement} */ (byId(id));

/** @type {(tag: string, className: string, ...children: (Node | string)[]) => HTMLElement} */
export function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

/** @type {(node: Node) => string} */
const identity = (node) => `${node.nodeName} ${node instanceof Element ? (node.getAttribute("data-id") ?? "") : ""}`;

/**
 * Gives `parent` these children, and keeps those that it has for the same things. So a refresh takes
 * neither focus, nor a selection, nor a click that is under way.
 * @type {(parent: Element, children: Node[]) => void}
 */
export function patch(parent, children) {
  const spare = Map.groupBy([...parent.childNodes], identity);
  const kept = children.map((child) => {
    const old = spare.get(identity(child))?.shift();
    if (old instanceof Element && child instanceof Element) {
      for (const name of old.getAttributeNames()) if (!child.hasAttribute(name)) old.removeAttribute(name);
      for (const { name, value } of child.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
      patch(old, [...child.childNodes]);
    } else if (old && old.nodeValue !== child.nodeValue) {
      old.nodeValue = child.nodeValue;
    }
    return old ?? child;
  });
  for (const old of [...spare.values()].flat()) old.remove();
  kept.forEach((child, index) => {
    if (parent.childNodes[index] !== child) parent.insertBefore(child, parent.childNodes[index] ?? null);
  });
}

/** @type {(id: string, news?: unknown) => void} */
export function say(id, news = "") {
  byId(id).classList.toggle("error", news instanceof Error);
  patch(byId(id), [new Text(news instanceof Error ? news.message : String(news))]);
}

/** @type {(peer: Peer, kind?: string) => HTMLElement} */
export function chip(peer, kind = "") {
  const made = element("button", `chip ${kind}`, peer.id.slice(0, 4));
  [made.title, made.dataset.id] = [peer.address, peer.id];
  return made;
}

/** @type {(id: string, rows: Record<string, (Node | string)[]>) => void} */
export function describe(id, rows) {
  const shown = Object.entries(rows).filter(([, content]) => content.length > 0);
  patch(byId(id), shown.flatMap(([name, content]) => [element("dt", "", name), element("dd", "", ...content)].map((it) => about(name, it))));
}

/** @type {(id: string, kind: string, cells: (Node | string)[]) => HTMLElement} */
export const row = (id, kind, cells) => about(id, element("tr", kind, ...cells.map((cell) => element("td", "", cell))));

/** @type {(id: string, made: HTMLElement) => HTMLElement} */
function about(id, made) {
  made.dataset.id = id;
  return made;
}

/** @type {(count: number, one: string, many?: string) => string} */
export const counted = (count, one, many = `${one}s`) => `${count.toLocaleString()} ${count === 1 ? one : many}`;
