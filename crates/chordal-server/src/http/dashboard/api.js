// The node's HTTP API.

/** @typedef {{id: string, address: string, zone?: string | null}} Peer */
/** @typedef {Peer & {keys: number, ready: boolean, trouble: string | null}} Member */
/** @typedef {{after: string, through: string}} Arc */
/** @typedef {{arc: Arc, voters: Peer[], missing: Peer[], leader: Peer | null, majority: boolean}} Group */
/**
 * @typedef {{settled: boolean, reason: string | null, nodes: Member[], silent: Peer[], missing: (Peer & {since: string})[],
 *   fewest_copies: number | null, exposed: Arc[], groups: Group[], rights: string}} Survey
 */
/** @typedef {{id: string, owner: Peer, replicas: Peer[], path: Peer[], reasons: string[]}} Route */
/** @typedef {string | {base64: string}} Data */
/** @typedef {{items: Data[], next: number | null}} Page */
/** @typedef {{value: Data | null, revision: number, ttl_ms: number | null}} AtomicKey */
/**
 * @typedef {Member & Record<"successors" | "predecessors" | "fingers" | "borrowed" | "near" | "neighbours", Peer[]>
 *   & {ring: string, copies: number, routing: string, state: string, warnings: string[]}} Status
 */

/** A node gives its own status at once. Other requests end by its deadline of 10 s. */
const HEARTBEAT_MS = 2500;
const TIMEOUT_MS = 12_000;
const PAGE = 100;
const MAX_KEY_BYTES = 4096;
const MAX_VALUE_BYTES = 8 << 20;

/** The token is missing, is wrong, or allows too little. */
export class Locked extends Error {}

/** @type {(token: string) => void} */
export const useToken = (token) => sessionStorage.setItem("token", token);

/** @type {() => boolean} */
export const hasToken = () => sessionStorage.getItem("token") !== null;

/**
 * @param {string} path
 * @param {RequestInit & {timeout?: number, accepted?: number}} [request] with a status that is no failure
 * @returns {Promise<any>}
 */
async function call(path, { timeout = TIMEOUT_MS, accepted, ...request } = {}) {
  const headers = { ...request.headers, Authorization: `Bearer ${sessionStorage.getItem("token") ?? ""}` };
  const exchange = async () => {
    const response = await fetch(`v1/${path}`, { ...request, headers, signal: AbortSignal.timeout(timeout) });
    return { status: response.status, answer: await response.json() };
  };
  const { status, answer } = await exchange().catch(() => {
    throw new Error(request.method ? "The node has not answered; the write may still take effect." : "The node does not answer.");
  });
  if (status === 200 || (status === accepted && !answer.error)) return answer;
  if (status === 412) throw new Error("The key has changed meanwhile, so nothing was done.");
  throw new (status === 401 || (status === 403 && !request.method) ? Locked : Error)(answer.error);
}

/** @type {(data: Data) => Uint8Array<ArrayBuffer>} */
const bytesOf = (data) => (typeof data === "string" ? new TextEncoder().encode(data) : Uint8Array.from(atob(data.base64), (it) => it.charCodeAt(0)));

/** @type {(key: string) => string} */
function escaped(key) {
  const length = bytesOf(key).length;
  if (length > MAX_KEY_BYTES) throw new Error(`A key has at most 4,096 bytes, and this one has ${length.toLocaleString("en")}.`);
  return encodeURIComponent(key);
}

/** @type {(key: string) => string} */
function inPath(key) {
  if (key === "." || key === "..") throw new Error(`A browser cannot ask for the key "${key}"; use the chordal command.`);
  return escaped(key);
}

/** @type {(value: Data) => Uint8Array<ArrayBuffer>} */
function bodyOf(value) {
  const body = bytesOf(value);
  if (body.length > MAX_VALUE_BYTES) throw new Error("A value has at most 8 MiB.");
  return body;
}

/** @type {() => Promise<Survey>} */
export const survey = () => call("survey");

/** @type {() => Promise<Status>} */
export const ownStatus = () => call("status", { timeout: HEARTBEAT_MS });

/** @type {(id: string) => Promise<Status>} */
export const statusOf = (id) => call(`nodes/${id}`);

/** @type {(key: string, from?: string) => Promise<Route>} */
export const lookup = async (key, from) => call(`lookup/${inPath(key)}${from ? `?from=${from}` : ""}`);

/** @type {(isAtomic: boolean, prefix: string, cursor: number) => Promise<Page>} */
export async function keys(isAtomic, prefix, cursor) {
  const page = await call(`${isAtomic ? "atomic" : "keys"}?prefix=${escaped(prefix)}&cursor=${cursor}&limit=${PAGE}`);
  return { items: page.keys, next: page.next };
}

/** @type {(key: string, cursor: number) => Promise<Page>} */
export async function values(key, cursor) {
  const page = await call(`keys/${inPath(key)}?cursor=${cursor}&limit=${PAGE}`);
  // A page may have only removed values.
  return page.values.length === 0 && page.next ? values(key, page.next) : { items: page.values, next: page.next };
}

/** @type {(key: string, value: string) => Promise<{changed: number}>} */
export const insert = async (key, value) => call(`keys/${inPath(key)}`, { method: "POST", body: bodyOf(value) });

/** @type {(key: string, value: Data) => Promise<void>} */
export const remove = async (key, value) => call(`remove/${inPath(key)}`, { method: "POST", body: bodyOf(value) });

/** @type {(key: string) => Promise<AtomicKey>} */
export const atomicKey = async (key) => call(`atomic/${inPath(key)}`, { accepted: 404 });

/**
 * Writes only if the key is still as it was `seen`. Without a value, it deletes.
 * @type {(key: string, seen: AtomicKey, value?: string) => Promise<void>}
 */
export async function replace(key, seen, value) {
  /** @type {Record<string, string>} */
  const headers = seen.value === null ? { "If-None-Match": "*" } : { "If-Match": `"${seen.revision}"` };
  await call(`atomic/${inPath(key)}`, value === undefined ? { method: "DELETE", headers } : { method: "PUT", headers, body: bodyOf(value) });
}
