// Kills the node that ioredis found by Sentinel's discovery: sentinel_clients.js PID_TO_KILL PORT...
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { Redis } from "ioredis";

setTimeout(() => assert.fail("out of time"), 60_000).unref();

const [pid, ...ports] = process.argv.slice(2).map(Number);
const client = new Redis({ sentinels: ports.map((port) => ({ host: "127.0.0.1", port })), name: "mymaster", db: 2 });
client.on("error", (error) => console.log(error.message));
const key = randomUUID();
assert.equal(await client.set(key, "before"), "OK");
const first = client.stream.remotePort;

process.kill(pid, "SIGKILL");

// ioredis reconnects and resends by itself, but there may be no new leader yet. This is safe to repeat.
for (;;) {
  try {
    assert.equal(await client.set(`${key}:later`, "after"), "OK");
    break;
  } catch (error) {
    if (!/^(UNKNOWN|UNAVAILABLE|LOADING)/.test(error.message)) throw error;
    console.log(error.message);
    await sleep(100);
  }
}

assert.deepEqual(await client.mget(key, `${key}:later`), ["before", "after"]);
assert.notEqual(client.stream.remotePort, first, "the client was not on the node that was killed");
client.disconnect();
