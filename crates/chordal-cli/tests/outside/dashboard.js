// Drives the dashboard of a ring of four in three zones. It takes the URL, the id that owns "a/key", and the
// process of each node, the serving one last. With SCREENSHOTS set, it saves some in that directory.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { chromium } from "playwright-core";

const [url, owner, ...processes] = process.argv.slice(2);
const MARKUP = '<img src=x onerror="document.title=1"><b>bold</b>';
const signal = (node, name) => process.kill(Number(processes[node]), name);
const api = async (path, request) => (await fetch(`${url}v1/${path}`, { ...request, headers: { Authorization: "Bearer sesame" } })).json();
const stored = async (key) => (await api(`keys/${encodeURIComponent(key)}`)).values;

const browser = await chromium.launch({ executablePath: execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim() });
try {
  const page = await browser.newPage({ viewport: { width: 390, height: 800 }, colorScheme: "dark" });
  const [faults, requests] = [[], []];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("request", (request) => (request.url().startsWith(url) ? requests : faults).push(request.url()));
  const sees = (id, text) => page.locator(id).filter({ hasText: text }).waitFor({ timeout: 60_000 });
  const refreshes = async (count) => {
    for (let done = 0; done < count; done++) await page.waitForResponse("**/v1/survey");
  };
  const unlock = async (token) => {
    await page.fill("#token", token);
    await page.click("text=Unlock");
  };
  const shoot = async (name) => {
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 390);
    if (!process.env.SCREENSHOTS) return;
    await page.screenshot({ path: `${process.env.SCREENSHOTS}/${name}-phone.png`, fullPage: true });
    await page.setViewportSize({ width: 1280, height: 860 });
    await page.emulateMedia({ colorScheme: "light" });
    await page.screenshot({ path: `${process.env.SCREENSHOTS}/${name}.png` });
    await page.setViewportSize({ width: 390, height: 800 });
    await page.emulateMedia({ colorScheme: "dark" });
  };

  await page.goto(url);
  await unlock("wrong");
  await sees("#token-news", "not one of this node's tokens");
  await unlock("scraper");
  await sees("#token-news", "metrics-only");
  await unlock("sesame");
  await sees("#verdict.good", "Settled");
  await sees("#ring-name", "3 copies of each key, 3 zones");
  assert.ok((await page.locator("#groups tr .chip.hop").count()) >= 4);

  // Double clicks write once, and no row moves.
  await page.fill("#key", "a/key");
  await sees("#entries-news", "No values");
  assert.equal(await page.locator("circle.replica").first().waitFor().then(() => page.locator("circle.replica").count()), 3);
  for (const value of ["first", MARKUP, "two\nlines"]) {
    await page.fill("#value", value);
    await page.dblclick("#insert", { position: { x: 9, y: 2 }, delay: 60 });
    await page.waitForFunction(() => document.getElementById("value").value === "");
  }
  await page.press("#value", "Enter");
  await sees("#entries-news", "Type a value first");
  const place = () => page.locator("#entries li").last().evaluate((it) => it.getBoundingClientRect().top + scrollY);
  const before = await place();
  const { x, y } = await page.locator("#entries li:has-text('first') button").boundingBox();
  await page.mouse.click(x + 9, y + 9);
  await page.waitForSelector("#entries li.removed");
  await refreshes(1);
  await page.mouse.click(x + 9, y + 9);
  await refreshes(1);
  assert.deepEqual([await stored("a/key"), await place(), await page.locator("#entries img, #entries b").count()], [[MARKUP, "two\nlines"], before, 0]);

  // The route begins at the chosen node. Focus and the key outlast a refresh, and a reload.
  const other = (await api("ring")).nodes.find((it) => it.id !== owner && it.zone === "a").id;
  await page.click(`#members .chip[data-id="${other}"]`);
  await page.waitForSelector(`#route dd[data-id="Route"] .chip:first-child[data-id="${other}"]`);
  assert.deepEqual(await Promise.all([".arrow", ".hop-number", ".owner"].map((it) => page.locator(it).count())), [1, 1, 1]);
  await api("keys/changes-the-counts", { method: "PUT", body: "v" });
  requests.length = 0;
  await refreshes(2);
  assert.equal(await page.evaluate(() => document.activeElement.dataset.id), other);
  assert.deepEqual(requests.filter((it) => !/v1\/(status|survey|nodes)/.test(it)), []);
  await page.reload();
  await sees("#entries-news", "2 values");
  await page.waitForSelector(`circle.chosen[data-id="${other}"]`);
  await page.waitForSelector(".owner");
  await shoot("route");

  // Another key's values go at once, however slow the ring is.
  let release;
  const held = new Promise((resolve) => (release = resolve));
  await page.route("**/v1/keys/large*", (route) => held.then(() => route.continue()));
  await page.fill("#key", "large");
  assert.deepEqual([await page.locator("#entries li").count(), await page.textContent("#entries-news")], [0, "Loading…"]);
  release();
  const seen = new Set();
  for (const number of [1, 2, 3]) {
    await sees("#entries-news", `on page ${number}`);
    for (const text of await page.locator("#entries span").allTextContents()) seen.add(text);
    if (number < 3) await page.click("#next");
  }
  assert.deepEqual([seen.size, await page.isDisabled("#next")], [250, true]);

  for (const [key, cause] of [[".", "browser cannot ask"], ["k".repeat(70_000), "at most 4,096 bytes"]]) {
    await page.fill("#key", key);
    await sees("#entries-news", cause);
  }
  await page.fill("#key", "a/");
  await page.click("#list-keys");
  await page.click("#entries button:has-text('a/key')");
  await sees("#entries-news", "2 values");

  await page.check("#atomic");
  await sees("#entries-news", "absent");
  await page.fill("#value", "mine");
  await page.click("#insert");
  await sees("#entries-news", "Revision");
  await sees("#route", "Leader");
  await api("atomic/a%2Fkey", { method: "PUT", body: "theirs" });
  await page.click("#entries button");
  await sees("#entries-news", "changed meanwhile");
  assert.equal((await api("atomic/a%2Fkey")).value, "theirs");
  await page.check("#sets");
  await sees("#entries-news", "2 values");

  signal(3, "SIGSTOP");
  await page.fill("#value", "late");
  await page.click("#insert");
  await sees("#verdict", "Out of reach");
  await sees("#entries-news", "may still take effect");
  signal(3, "SIGCONT");
  await sees("#verdict.good", "Settled");
  assert.equal(await page.textContent("#reason").then((it) => it.trim()), "");

  signal(1, "SIGKILL");
  await sees("#verdict", "1 node missing");
  await sees("#members tr.missing", "missing since");
  assert.deepEqual([await page.locator(".cross").count(), await page.locator(".ailing").count()], [1, 0]);
  await shoot("missing");
  signal(0, "SIGKILL");
  signal(2, "SIGKILL");
  await sees("#verdict", "3 nodes missing");
  await sees("#ring-name", /[01] of 3 copies/);
  assert.deepEqual([await page.title(), faults], ["Chordal", []]);
} finally {
  await browser.close();
}
