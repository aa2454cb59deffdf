// The list of a key's values, or of keys, and the writes to them.
//
// A row never moves while it is shown, or a click meant for one value might remove another. So the
// list has a fixed place and height, is read again only when asked, and keeps a removed value's row.

/** @import {AtomicKey, Data, Page} from "./api.js" */
import * as api from "./api.js";
import { byId, element, field, say } from "./dom.js";

const CHARACTERS_SHOWN = 1000;
const SLOW_MS = 2500;

/**
 * What is listed. `cursors` are those of the pages so far. Each new list is a new object, by which late answers are known.
 * @typedef {{key: string, isAtomic: boolean, listsKeys: boolean, cursors: number[], next?: number | null, seen?: AtomicKey, hasFailed?: boolean}} View
 * @type {View}
 */
let view = { key: "", isAtomic: false, listsKeys: false, cursors: [0] };
let mayWrite = false;
let isWriting = false;

/** @type {(data: Data) => HTMLElement} */
function textOf(data) {
  const text = typeof data === "string" ? data : `base64: ${data.base64}`;
  return element("span", text ? "" : "quiet", text.length > CHARACTERS_SHOWN ? `${text.slice(0, CHARACTERS_SHOWN)}…` : text || "(empty)");
}

/** @type {(value: Data, remove: () => Promise<unknown>) => HTMLElement} */
function valueRow(value, remove) {
  const button = /** @type {HTMLButtonElement} */ (element("button", "write", "Remove"));
  const made = element("li", "", textOf(value), button);
  button.onclick = async () => {
    button.disabled = true;
    const isDone = await write(async () => remove().then(() => "Removed."));
    button.disabled = isDone;
    made.classList.toggle("removed", isDone);
  };
  return made;
}

/** @type {(key: Data) => HTMLElement} */
function keyRow(key) {
  if (typeof key !== "string" || !key || /[\r\n]/.test(key)) return element("li", "", textOf(key));
  const button = element("button", "link", textOf(key));
  button.onclick = () => {
    field("key").value = key;
    field("key").dispatchEvent(new Event("input"));
  };
  return element("li", "", button);
}

/** @type {(shown: View) => Promise<HTMLElement[]>} */
async function read(shown) {
  const { key, isAtomic, listsKeys, cursors } = shown;
  if (isAtomic && !listsKeys) {
    const seen = (shown.seen = await api.atomicKey(key));
    const remove = async () => api.replace(key, seen).then(() => (shown.seen = { ...seen, value: null }));
    return seen.value === null ? [] : [valueRow(seen.value, remove)];
  }
  const cursor = cursors.at(-1) ?? 0;
  const page = await (listsKeys ? api.keys(isAtomic, key, cursor) : api.values(key, cursor));
  shown.next = page.next;
  return page.items.map((item) => (listsKeys ? keyRow(item) : valueRow(item, () => api.remove(key, item))));
}

/** @type {(shown: View, count: number) => string} */
function summary({ listsKeys, cursors, next, seen }, count) {
  if (seen?.value === null) return "The key is absent.";
  if (seen) return `Revision ${seen.revision}${seen.ttl_ms === null ? "" : `, which expires in ${Math.ceil(seen.ttl_ms / 1000)} s`}.`;
  const page = next || cursors.length > 1 ? ` on page ${cursors.length}` : "";
  return `${count || "No"} ${listsKeys ? "key" : "value"}${count === 1 ? "" : "s"}${page}.`;
}

/** @returns {void} */
function showControls() {
  field("previous").disabled = view.cursors.length < 2;
  field("next").disabled = !view.next;
  field("reload").disabled = !view.key && !view.listsKeys;
  field("insert").textContent = view.isAtomic ? "Put" : "Insert";
  field("value").disabled = field("insert").disabled = !mayWrite || !view.key || view.listsKeys;
  byId("entries").classList.toggle("read-only", !mayWrite);
}

/**
 * Drops the old rows at once, and reads the new ones after `delay`.
 * @type {(change: Partial<View>, delay?: number) => Promise<void>}
 */
export async function show(change, delay = 0) {
  const { key, isAtomic, listsKeys } = view;
  const shown = (view = { key, isAtomic, listsKeys, cursors: [0], ...change });
  const isWanted = shown.key !== "" || shown.listsKeys;
  byId("entries").replaceChildren();
  say("entries-news", isWanted ? "Loading…" : "");
  showControls();
  await new Promise((resolve) => setTimeout(resolve, delay));
  if (isWanted && shown === view) await fill(shown);
}

/** @type {(shown: View) => Promise<void>} */
async function fill(shown) {
  shown.hasFailed = false;
  const rows = await read(shown).catch((/** @type {Error} */ problem) => problem);
  if (shown !== view) return;
  shown.hasFailed = rows instanceof Error;
  say("entries-news", rows instanceof Error ? rows : summary(shown, rows.length));
  if (!(rows instanceof Error)) byId("entries").replaceChildren(...rows);
  showControls();
}

/**
 * The ring has answered, so a list that has failed is tried again.
 * @type {(rights: string) => void}
 */
export function ringAnswered(rights) {
  mayWrite = rights === "full";
  field("value").placeholder = mayWrite ? "A new value" : `This token is ${rights}`;
  showControls();
  if (view.hasFailed) void fill(view);
}

/**
 * `action` gives the words for its success.
 * @type {(action: () => Promise<string>) => Promise<boolean>}
 */
async function write(action) {
  const shown = view;
  const slow = setTimeout(() => say("entries-news", new Error("No answer yet; the write may still take effect.")), SLOW_MS);
  const outcome = await action().catch((/** @type {Error} */ problem) => problem);
  clearTimeout(slow);
  if (outcome instanceof Error || shown === view) say("entries-news", outcome);
  return !(outcome instanceof Error);
}

/** @type {(shown: View, value: string) => Promise<string>} */
async function store(shown, value) {
  const { key, seen } = shown;
  if (shown.isAtomic) {
    if (!seen) throw new Error("The key has not been read yet.");
    await api.replace(key, seen, value);
    if (shown === view) await show({});
    return "Stored.";
  }
  if ((await api.insert(key, value)).changed === 0) return "The key has that value already.";
  if (shown === view) byId("entries").append(valueRow(value, () => api.remove(key, value)));
  return "Inserted.";
}

byId("insert-form").onsubmit = async (event) => {
  event.preventDefault();
  const value = field("value").value;
  if (isWriting) return;
  if (!value) return say("entries-news", new Error("Type a value first: an empty one is not stored from here."));
  isWriting = true;
  const isDone = await write(() => store(view, value));
  isWriting = false;
  if (isDone && field("value").value === value) field("value").value = "";
};

field("value").onkeydown = (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  field("insert").click();
};

byId("next").onclick = () => show({ cursors: [...view.cursors, view.next ?? 0] });
byId("previous").onclick = () => show({ cursors: view.cursors.slice(0, -1) });
byId("reload").onclick = () => show({ cursors: view.cursors });
