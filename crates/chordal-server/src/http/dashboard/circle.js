// Draws the ring. Ids run clockwise from 0 at the top.

/** @import {Arc, Member, Peer, Route, Status, Survey} from "./api.js" */
import { patch } from "./dom.js";

const RADIUS = 372;
const ARC_RADIUS = 402;
const LABEL_RADIUS = 456;
/** Labels nearer to each other than this share of the circle would overlap. */
const LABEL_GAP = 0.035;
const ZONE_TINTS = 4;

/** @type {(id: string) => number} */
const turn = (id) => Number.parseInt(id.slice(0, 12), 16) / 2 ** 48;

/** @type {(share: number, radius: number) => [number, number]} */
const point = (share, radius) => [radius * Math.sin(2 * Math.PI * share), -radius * Math.cos(2 * Math.PI * share)];

/**
 * The share of all ids that a member owns.
 * @type {(members: Member[], index: number) => number}
 */
export function ownedShare(members, index) {
  const before = members.at(index - 1) ?? members[index];
  return members.length === 1 ? 1 : (turn(members[index].id) - turn(before.id) + 1) % 1;
}

/** @type {(arc: Arc) => number} */
export const share = ({ after, through }) => (after === through ? 1 : (turn(through) - turn(after) + 1) % 1);

/** @type {(arc: Arc, id: string) => boolean} */
export const contains = ({ after, through }, id) => (after < through ? after < id && id <= through : after < id || id <= through);

/** @type {(tag: string, attributes: Record<string, string | number>, text?: string) => SVGElement} */
function shape(tag, attributes, text) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  element.textContent = text ?? "";
  return element;
}

/** @type {(share: number, radius: number, kind: string, text: string) => SVGElement} */
function label(share, radius, kind, text) {
  const [x, y] = point(share, radius);
  return shape("text", { x, y, class: kind }, text);
}

/**
 * A chord bends towards the centre, and the more so the shorter it is, so that it stays clear of the circle.
 * @type {(from: Peer, to: Peer) => number[][]} its start, its control point and its end
 */
function curve(from, to) {
  const [[x1, y1], [x2, y2]] = [from, to].map((peer) => point(turn(peer.id), RADIUS));
  const bend = 0.44 - (0.2 * Math.hypot(x2 - x1, y2 - y1)) / (2 * RADIUS);
  return [[x1, y1], [(x1 + x2) * bend, (y1 + y2) * bend], [x2, y2]];
}

/** @type {(from: Peer, to: Peer, kind: string) => SVGElement} */
function chord(from, to, kind) {
  const [start, control, end] = curve(from, to);
  return shape("path", { class: `chord ${kind}`, d: `M${start}Q${control} ${end}` });
}

/**
 * A chord with an arrow near its end, and its number near its start.
 * @type {(from: Peer, to: Peer, number: number) => SVGElement[]}
 */
function hop(from, to, number) {
  const [start, control, end] = curve(from, to);
  /** @type {(t: number) => number[]} */
  const at = (t) => [0, 1].map((axis) => (1 - t) ** 2 * start[axis] + 2 * t * (1 - t) * control[axis] + t ** 2 * end[axis]);
  const [[x, y], [tipX, tipY], [nextX, nextY]] = [at(0.3), at(0.78), at(0.79)];
  const transform = `translate(${tipX},${tipY})rotate(${(Math.atan2(nextY - tipY, nextX - tipX) * 180) / Math.PI})`;
  const badge = [shape("circle", { class: "badge", cx: x, cy: y, r: 19 }), shape("text", { class: "hop-number", x, y }, String(number))];
  return [chord(from, to, "hop"), shape("path", { class: "arrow", transform, d: "M16,0l-30,14v-28z" }), ...badge];
}

/** @type {(end: number, share: number) => string} */
function arcPath(end, share) {
  const gap = Math.min(0.0025, share / 6);
  const [from, middle, to] = [end - share + gap, end - share / 2, end - gap].map((it) => point(it, ARC_RADIUS));
  const bow = `A${ARC_RADIUS},${ARC_RADIUS} 0 0 1`;
  return `M${from}${bow} ${middle}${bow} ${to}`;
}

/** @type {(peers: Peer[] | undefined, member: Peer) => boolean} */
const has = (peers, member) => peers?.some((peer) => peer.id === member.id) ?? false;

/** @type {(chosen: Status) => SVGElement[]} */
function table(chosen) {
  const fingers = [...chosen.fingers, ...chosen.borrowed, ...chosen.near];
  // In a small ring, fast routing needs nothing beyond its lists.
  const links = fingers.length > 0 ? fingers : [...chosen.successors, ...chosen.predecessors].filter((peer, index, all) => !has(all.slice(0, index), peer));
  return [...links.map((peer) => chord(chosen, peer, "finger")), ...chosen.neighbours.map((peer) => chord(chosen, peer, "neighbour"))];
}

/**
 * Those that matter most come first, and the rest get a label where there is room.
 * @type {(wanted: Peer[], rest: Peer[], kindOf: (peer: Peer) => string) => SVGElement[]}
 */
function labels(wanted, rest, kindOf) {
  /** @type {Peer[]} */
  const shown = [];
  return [...wanted, ...rest].flatMap((peer) => {
    const place = turn(peer.id);
    const near = shown.filter((other) => Math.abs(((place - turn(other.id) + 1.5) % 1) - 0.5) < LABEL_GAP);
    if (has(near, peer) || (near.length > 0 && !has(wanted, peer))) return [];
    shown.push(peer);
    return [label(place, near.length % 2 ? RADIUS - 52 : LABEL_RADIUS, `label ${kindOf(peer)}`, peer.id.slice(0, 4))];
  });
}

/**
 * @param {Element} svg
 * @param {Survey} ring
 * @param {Status} chosen
 * @param {Route | undefined} route
 */
export function draw(svg, { nodes: members, silent, missing }, chosen, route) {
  const zones = [...new Set([...members, ...silent, ...missing].flatMap((it) => it.zone ?? []))].sort();
  /** @type {(peer: Peer & Partial<Member>) => string} */
  const kindOf = (peer) => {
    const kinds = {
      chosen: peer.id === chosen.id,
      ailing: peer.trouble,
      behind: peer.ready === false && !peer.trouble,
      missing: has(missing, peer) || has(silent, peer),
      replica: has(route?.replicas, peer),
      [`zone-${zones.indexOf(peer.zone ?? "") % ZONE_TINTS}`]: peer.zone,
    };
    return Object.keys(kinds).filter((name) => kinds[name]).join(" ");
  };
  const hops = route?.path.slice(1).flatMap((peer, index) => hop(route.path[index], peer, index + 1)) ?? [];
  const [links, nodes] = [shape("g", { class: route ? "faint" : "" }), shape("g", {})];
  links.append(...table(chosen));

  const fullest = Math.max(1, ...members.map((member) => member.keys));
  const size = Math.max(3.5, Math.min(13, 640 / members.length));
  members.forEach((member, index) => {
    const [place, kind] = [turn(member.id), kindOf(member)];
    const [cx, cy] = point(place, RADIUS);
    const parts = [
      shape("path", { class: `arc ${kind}`, d: arcPath(place, ownedShare(members, index)), "stroke-width": 4 + (22 * member.keys) / fullest }),
      shape("circle", { class: `node ${kind}`, cx, cy, r: /chosen|replica/.test(kind) ? Math.max(size, 7) : size }),
    ];
    for (const part of parts) {
      part.dataset.id = member.id;
      part.append(shape("title", {}, `${member.address}${member.zone ? ` in ${member.zone}` : ""}: ${member.keys} keys`));
    }
    nodes.append(...parts);
  });
  const crosses = [...missing, ...silent].map((peer) => {
    const cross = shape("path", { class: "cross", transform: `translate(${point(turn(peer.id), RADIUS)})`, d: "M-11,-11l22,22m0,-22l-22,22" });
    cross.append(shape("title", {}, `${peer.address}: ${has(missing, peer) ? "missing" : "does not answer"}`));
    return cross;
  });

  const marks = shape("g", {});
  marks.append(...hops, ...crosses);
  if (route) {
    const [cx, cy] = point(turn(route.owner.id), RADIUS);
    const isCrowded = Math.abs(((turn(route.owner.id) - turn(route.id) + 1.5) % 1) - 0.5) < 2 * LABEL_GAP;
    marks.append(
      shape("path", { class: "key", transform: `rotate(${360 * turn(route.id)})`, d: `M0,${8 - RADIUS}l11,22h-22z` }),
      label(turn(route.id), RADIUS - 66, "key-name", "key"),
      shape("circle", { class: "owner", cx, cy, r: Math.max(size, 7) + 9 }),
      label(turn(route.owner.id), RADIUS - (isCrowded ? 140 : 76), "key-name", "owner"),
    );
  }
  const wanted = [chosen, ...(route?.path ?? []), ...(route?.replicas ?? []), ...missing, ...silent];
  const total = [shape("text", { class: "total", y: -14 }, String(members.length)), shape("text", { class: "caption", y: 36 }, members.length === 1 ? "node" : "nodes")];
  marks.append(...labels(wanted, members, kindOf));
  patch(svg, [shape("circle", { class: "track", r: RADIUS }), links, ...total, marks, nodes]);
  patch(/** @type {Element} */ (document.getElementById("zones")), zones.map((zone, index) => Object.assign(document.createElement("span"), { className: `zone-${index % ZONE_TINTS}`, textContent: `zone ${zone}` })));
}
