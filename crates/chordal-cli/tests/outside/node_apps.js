// Runs rate-limiter-flexible and socket.io's adapter through two nodes: node_apps.js URL_A URL_B.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { createAdapter } from "@socket.io/redis-adapter";
import { Redis } from "ioredis";
import { RateLimiterRedis, RateLimiterRes } from "rate-limiter-flexible";
import { createClient } from "redis";
import { Server } from "socket.io";
import { io } from "socket.io-client";

const urls = process.argv.slice(2);
let stage;
setTimeout(() => assert.fail(`out of time in ${stage}`), 60_000).unref();

const libraries = {
  ioredis: { connect: (url) => new Redis(url), close: (client) => client.quit() },
  "node-redis": { connect: (url) => createClient({ url }).connect(), close: (client) => client.close() },
};

async function until(condition) {
  while (!(await condition())) await sleep(20);
}

// The limiter rejects both for a refusal and for an error of the store.
async function allowed(limiter, key) {
  try {
    return await limiter.consume(key);
  } catch (refusal) {
    if (refusal instanceof RateLimiterRes) return null;
    throw refusal;
  }
}

async function rateLimits(connect, name) {
  const clients = await Promise.all(urls.map(connect));
  const options = { keyPrefix: randomUUID(), useRedisPackage: name === "node-redis" };
  const limiters = (points, duration) =>
    clients.map((storeClient) => new RateLimiterRedis({ ...options, storeClient, points, duration }));

  // With a duration it counts in a script, and with none in a MULTI.
  for (const duration of [60, 0]) {
    const [a, b] = limiters(25, duration);
    const key = `user${duration}`;
    const answers = await Promise.all(Array.from({ length: 100 }, (_, i) => allowed(i % 2 ? a : b, key)));
    const granted = answers.filter(Boolean).map((answer) => answer.consumedPoints);
    assert.deepEqual(granted.toSorted((x, y) => x - y), Array.from({ length: 25 }, (_, i) => i + 1));
    assert.equal((await b.get(key)).consumedPoints, 100);
    assert.equal(await a.delete(key), true);
    assert.equal(await b.get(key), null);
    await a.block(key, 60);
    assert.equal(await allowed(b, key), null);
  }

  const [a, b] = limiters(1, 1);
  const start = performance.now();
  assert.ok(await allowed(a, "brief"));
  await until(() => allowed(b, "brief"));
  assert.ok(performance.now() - start > 980);
}

async function chat(connect) {
  const servers = [];
  for (const url of urls) {
    const [publisher, subscriber] = [await connect(url), await connect(url)];
    const http = createServer();
    const server = new Server(http, { adapter: createAdapter(publisher, subscriber) });
    server.on("connection", (socket) => socket.join(socket.handshake.auth.room));
    await once(http.listen(0, "127.0.0.1"), "listening");
    // The adapter does not wait for its subscriptions, but this is answered after them.
    await subscriber.ping();
    servers.push(server);
  }
  const [a, b] = servers;
  for (const server of servers) await until(async () => (await server.of("/").adapter.serverCount()) === 2);

  const users = [];
  for (const [server, room] of [[a, "red"], [b, "red"], [b, "blue"]]) {
    const socket = io(`http://127.0.0.1:${server.httpServer.address().port}`, { auth: { room } });
    const heard = [];
    socket.on("news", (news) => heard.push(news));
    socket.on("room?", (answer) => answer(room));
    await once(socket, "connect");
    users.push({ socket, heard });
  }

  // The broadcast is last, so whoever has it has had all that was sent before.
  for (const server of servers) {
    server.to("red").emit("news", "red");
    server.to("blue").emit("news", "blue");
    server.emit("news", "all");
    await until(() => users.every(({ heard }) => heard.includes("all")));
    assert.deepEqual(users.map(({ heard }) => heard.splice(0)), [["red", "all"], ["red", "all"], ["blue", "all"]]);
  }

  const ids = (sockets) => sockets.map(({ id }) => id).toSorted();
  const sockets = users.map(({ socket }) => socket);
  for (const server of servers) {
    assert.deepEqual(ids(await server.fetchSockets()), ids(sockets));
    assert.deepEqual(ids(await server.in("red").fetchSockets()), ids(sockets.slice(0, 2)));
  }
  assert.deepEqual((await a.timeout(5000).emitWithAck("room?")).toSorted(), ["blue", "red", "red"]);
  a.in("blue").socketsJoin("green");
  await until(async () => (await b.local.in("green").fetchSockets()).length === 1);

  for (const socket of sockets) socket.close();
  await Promise.all(servers.map((server) => server.close()));
}

for (const [name, library] of Object.entries(libraries)) {
  for (const check of [rateLimits, chat]) {
    stage = `${check.name} with ${name}`;
    console.log(stage);
    const clients = [];
    await check(async (url) => {
      const client = await library.connect(url);
      clients.push(client);
      return client;
    }, name);
    await Promise.all(clients.map(library.close));
  }
}
// The adapter leaves a timer running for each broadcast that asks for answers.
process.exit(0);
