// The ring in words and tables.

/** @import {Group, Peer, Route, Status, Survey} from "./api.js" */
import { contains, ownedShare, share } from "./circle.js";
import { byId, chip, counted, describe, element, patch, row, say } from "./dom.js";

/** @type {(share: number) => string} */
const percent = (share) => `${(100 * share).toFixed(1)}%`;

/** @type {(peers: Peer[], kind?: string) => HTMLElement[]} */
const chips = (peers, kind) => peers.map((peer) => chip(peer, kind));

/** @type {(kind: "good" | "fair" | "bad", verdict: string, why?: string) => void} */
export function showVerdict(kind, verdict, why = "") {
  say("verdict", verdict);
  byId("verdict").className = kind;
  say("reason", why);
}

/** @type {(ring: Survey, own: Status) => void} */
export function showHealth(ring, own) {
  const copies = ring.fewest_copies ?? own.copies;
  const zones = new Set(ring.nodes.flatMap((it) => it.zone ?? [])).size;
  const kept = copies < own.copies ? `${copies} of ${own.copies} copies of ${ring.settled ? "each key" : "some keys"}` : `${counted(copies, "copy", "copies")} of each key`;
  say("ring-name", `ring ${own.ring}, ${kept}${zones ? `, ${counted(zones, "zone")}` : ""}`);

  const exposed = ring.exposed.reduce((sum, arc) => sum + share(arc), 0);
  const why = [
    ring.missing.length ? `Missing: ${ring.missing.map((it) => it.address).join(", ")}.` : "",
    ring.reason ? `${ring.reason}.` : "",
    exposed ? `${percent(exposed)} of the keys would not outlast the loss of a zone.` : "",
  ].join(" ");
  const isStuck = copies === 0 || ring.nodes.some((it) => it.trouble) || ring.groups.some((it) => !it.majority);
  if (ring.missing.length) showVerdict("bad", `${counted(ring.missing.length, "node")} missing`, why);
  else if (!ring.settled) showVerdict(isStuck ? "bad" : "fair", "Not settled", why);
  else showVerdict(exposed ? "fair" : "good", "Settled", why);
}

/** @type {(ring: Survey, chosen?: string) => void} */
export function showMembers({ nodes, silent, missing }, chosen) {
  const present = nodes.map((it, index) => {
    const [kind, state] = it.trouble ? ["ailing", it.trouble] : it.ready ? ["", ""] : ["behind", "catching up"];
    return { peer: it, kind, state, load: [percent(ownedShare(nodes, index)), it.keys.toLocaleString()] };
  });
  const absent = [
    ...silent.map((peer) => ({ peer, kind: "silent", state: "does not answer", load: ["", ""] })),
    ...missing.map((peer) => ({ peer, kind: "missing", state: `missing since ${new Date(peer.since).toLocaleString()}`, load: ["", ""] })),
  ];
  const all = [...present, ...absent].sort((a, b) => (a.peer.id < b.peer.id ? -1 : 1));
  byId("members-table").classList.toggle("no-zones", all.every((it) => !it.peer.zone));
  patch(byId("members"), all.map(({ peer, kind, state, load }) => {
    const address = element("div", "", peer.address, ...(state ? [element("small", "", state)] : []));
    return row(`row ${peer.id}`, `${kind} ${peer.id === chosen ? "chosen" : ""}`, [chip(peer), address, peer.zone ?? "", ...load]);
  }));
}

/** @type {(groups: Group[]) => void} */
export function showGroups(groups) {
  say("groups-title", groups.length ? `Atomic keys: ${counted(groups.length, "group")}` : "Atomic keys have not been founded");
  byId("groups-table").hidden = groups.length === 0;
  patch(byId("groups"), groups.map(({ arc, voters, missing, leader, majority }) => {
    const others = voters.filter((it) => it.id !== leader?.id).map((it) => chip(it, missing.some((gone) => gone.id === it.id) ? "gone" : ""));
    const cells = [element("code", "", arc.through.slice(0, 4)), leader ? chip(leader, "hop") : majority ? "electing" : "no majority", element("div", "chips", ...others)];
    return row(`group ${arc.through}`, majority ? "" : "ailing", cells);
  }));
}

/** @type {(node: Status) => void} */
export function showNode(node) {
  say("node-title", `Node ${node.id.slice(0, 8)} at ${node.address}`);
  describe("node", {
    State: [`${node.state}; ${counted(node.keys, "key")}; ${node.routing} routing`],
    Zone: node.zone ? [node.zone] : [],
    Warnings: node.warnings.map((warning) => element("span", "error", warning)),
    Successors: chips(node.successors),
    Predecessors: chips(node.predecessors),
    Fingers: chips([...node.fingers, ...node.borrowed, ...node.near], "finger"),
    Neighbours: chips(node.neighbours, "neighbour"),
  });
}

/**
 * An atomic key is kept by its group, and not by the replicas of its id.
 * @type {(route: Route, groups: Group[]) => Group | undefined}
 */
export const groupOf = (route, groups) => groups.find((it) => contains(it.arc, `${route.id.slice(0, 7)}${"0".repeat(33)}`));

/** @type {(route: Route | Error | undefined, group?: Group) => void} */
export function showRoute(route, group) {
  if (!route || route instanceof Error) return describe("route", { Route: route ? [element("span", "error", route.message)] : [] });
  describe("route", {
    Id: [element("code", "", route.id.slice(0, 12))],
    Route: route.path.flatMap((peer, index) => [...(index ? [element("span", "quiet", `→ ${route.reasons[index - 1] ?? ""} →`)] : []), chip(peer, "hop")]),
    Owner: [chip(route.owner, "hop"), route.owner.address],
    [group ? "Voters" : "Replicas"]: chips(group?.voters ?? route.replicas, "hop"),
    Leader: group?.leader ? [chip(group.leader, "hop"), group.leader.address] : [],
  });
}
