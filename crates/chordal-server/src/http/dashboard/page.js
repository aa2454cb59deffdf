// What the user has chosen, and keeping the page up to date. The choices are in the URL, and so outlast a reload.

/** @import {Route, Status, Survey} from "./api.js" */
import * as api from "./api.js";
import { draw } from "./circle.js";
import { byId, field, say } from "./dom.js";
import * as entries from "./entries.js";
import * as panels from "./panels.js";

const REFRESH_MS = 2000;
const TYPING_MS = 150;

const choices = new URLSearchParams(location.hash.slice(1));
/** @type {{own?: Status, ring?: Survey, other?: Status, route?: Route | Error, routeOf?: string}} */
const state = {};
let isSurveying = false;
/** Why the serving node cannot be asked. @type {Error | undefined} */
let outage;

/** @type {() => boolean} */
const isAtomic = () => choices.has("atomic");

/** @type {(name: string, value: string) => void} */
function choose(name, value) {
  if (value) choices.set(name, value);
  else choices.delete(name);
  history.replaceState(null, "", `#${choices}`);
}

/** @returns {void} */
function show() {
  const { own, ring, other } = state;
  const isLocked = outage instanceof api.Locked;
  [byId("token-form").hidden, byId("main").hidden] = [!isLocked, isLocked];
  byId("main").classList.toggle("stale", outage !== undefined);
  if (outage) return panels.showVerdict("bad", isLocked ? "Locked" : "Out of reach", isLocked ? "" : `${outage.message} The page shows what it last said.`);
  if (!own || !ring) return;
  const chosen = other?.id === choices.get("node") ? other : own;
  const route = state.route instanceof Error ? undefined : state.route;
  const group = route && isAtomic() ? panels.groupOf(route, ring.groups) : undefined;
  draw(byId("circle"), ring, chosen, route && { ...route, replicas: group?.voters ?? route.replicas });
  panels.showHealth(ring, own);
  panels.showMembers(ring, chosen.id);
  panels.showGroups(ring.groups);
  panels.showNode(chosen);
  panels.showRoute(state.route, group);
}

/**
 * It is looked up again only if the key, the chosen node or the members have changed, or if it has failed.
 * @returns {Promise<void>}
 */
async function refreshRoute() {
  const question = () => {
    const [key, ids] = [field("key").value, state.ring?.nodes.map((it) => it.id) ?? []];
    // An atomic key goes by its {tag}.
    const place = isAtomic() ? /^[^{]*\{([^}]+)\}/.exec(key)?.[1] ?? key : key;
    return { place, from: ids.find((id) => id === choices.get("node")), ids, isSettled: state.ring?.settled };
  };
  const [{ place, from }, asked] = [question(), JSON.stringify(question())];
  if (asked === state.routeOf && !(state.route instanceof Error)) return;
  const route = place ? await api.lookup(place, from).catch((/** @type {Error} */ problem) => problem) : undefined;
  if (asked !== JSON.stringify(question())) return;
  [state.route, state.routeOf] = [route, asked];
  show();
}

/** @returns {Promise<void>} */
async function refreshChosen() {
  const id = choices.get("node");
  const isOther = id && id !== state.own?.id && state.ring?.nodes.some((it) => it.id === id);
  const other = isOther ? await api.statusOf(id).catch(() => undefined) : undefined;
  if (id === choices.get("node")) state.other = other;
  show();
}

/** @returns {Promise<void>} */
async function survey() {
  if (isSurveying) return;
  isSurveying = true;
  try {
    state.ring = await api.survey();
    entries.ringAnswered(state.ring.rights);
    show();
    void Promise.all([refreshChosen(), refreshRoute()]);
  } catch (problem) {
    if (!outage) panels.showVerdict("bad", "Not known", /** @type {Error} */ (problem).message);
  }
  isSurveying = false;
}

/**
 * A survey may wait for a silent member, so the node's own status tells whether that is in reach.
 * @returns {Promise<void>}
 */
async function refresh() {
  const answer = await api.ownStatus().catch((/** @type {Error} */ problem) => problem);
  outage = answer instanceof Error ? answer : undefined;
  if (answer instanceof api.Locked && api.hasToken()) {
    say("token-news", new Error(answer.message.startsWith("this token") ? `The page needs more rights: ${answer.message}.` : "That is not one of this node's tokens."));
  }
  if (answer instanceof Error) return show();
  state.own = answer;
  void survey();
}

/** @type {(listsKeys: boolean, delay?: number) => void} */
function showKey(listsKeys, delay = 0) {
  const key = field("key").value;
  choose("key", key.slice(0, 4096));
  void entries.show({ key, isAtomic: isAtomic(), listsKeys }, delay);
  [state.route, state.routeOf] = [undefined, undefined];
  show();
  setTimeout(() => key === field("key").value && refreshRoute(), delay);
}

document.addEventListener("click", (event) => {
  const id = /** @type {Element} */ (event.target).closest(".chip, .node, .arc")?.getAttribute("data-id");
  if (!id) return;
  choose("node", id);
  void Promise.all([refreshChosen(), refreshRoute()]);
});

field("key").oninput = () => showKey(false, TYPING_MS);
field("key").onpaste = (event) => {
  if (!/[\r\n]/.test(event.clipboardData?.getData("text").trim() ?? "")) return;
  event.preventDefault();
  say("entries-news", new Error("A key of several lines cannot be typed here; use the chordal command."));
};
byId("list-keys").onclick = () => showKey(true);
byId("space").onchange = () => {
  choose("atomic", field("atomic").checked ? "1" : "");
  showKey(false);
};

byId("token-form").onsubmit = (event) => {
  event.preventDefault();
  const token = field("token").value.trim();
  if (!/^[!-~]+$/.test(token)) return say("token-news", new Error("A token is one word of printable ASCII."));
  api.useToken(token);
  field("token").value = "";
  say("token-news");
  void refresh();
};

/** Each survey visits every member, so a large ring is asked less often, and a hidden page does not ask. */
async function keepFresh() {
  if (!document.hidden || !state.ring) await refresh();
  setTimeout(keepFresh, REFRESH_MS + 20 * (state.ring?.nodes.length ?? 0));
}

field("key").value = choices.get("key") ?? "";
field(isAtomic() ? "atomic" : "sets").checked = true;
showKey(false);
void keepFresh();
