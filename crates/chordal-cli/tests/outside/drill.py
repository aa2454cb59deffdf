"""Runs a job queue, a rate limit and a lock on database 2, while the caller kills the nodes in turn.

At each line `progress`, the caller kills a node, brings it back, and answers with a line. With no input, the drill
runs without kills. The last line is the counts, in JSON. Each check that fails is named on standard error.
"""

import argparse
import itertools
import json
import os
import re
import sys
import threading
import time
import traceback
import uuid
from collections import Counter

import redis
from redis.backoff import NoBackoff
from redis.exceptions import LockNotOwnedError
from redis.retry import Retry

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("ports", metavar="PORT", type=int, nargs="+")
parser.add_argument("--jobs", type=int, default=10_000)
parser.add_argument("--seconds", type=int, default=90, help="fail after this long")
parser.add_argument("--plant", choices=["lost-job", "over-limit", "two-holders"], help="make this check fail")
args = parser.parse_args()

MARKS = [0.20, 0.45, 0.70]
PRODUCERS, WORKERS, CONSUMERS, CONTENDERS = 2, 12, 3, 3
BATCH = 10
LIMIT, WINDOW = 20, 1.0
# It outlasts the drill, so expiry excuses no second holder.
LEASE = 2 * args.seconds

RUN = f"drill:{uuid.uuid4().hex}"
QUEUE, DONE, GRANTS, SERIAL, LOCK = (f"{RUN}:{name}" for name in ("queue", "done", "grants", "serial", "lock"))
PROCESSING = [f"{RUN}:processing:{worker}" for worker in range(WORKERS)]

# A sliding window. Grants are numbered, so a forgotten one shows even if the outage outlasts the window.
RATE_LIMIT = """
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', now - ARGV[2])
if redis.call('ZCARD', KEYS[1]) >= tonumber(ARGV[1]) then
    return false
end
local serial = redis.call('INCR', KEYS[2])
redis.call('ZADD', KEYS[1], now, serial)
return serial
"""

# What the clients were told.
acknowledged, finished, grants = set(), [], []
counts, counts_guard = Counter(), threading.Lock()
failures = {}

section = threading.Lock()
stop = threading.Event()
kills = 0
# While a node is away, the producers make the jobs up to this number last.
ration = None


def count(name):
    with counts_guard:
        counts[name] += 1


class Unsure(Exception):
    """The request failed, and may yet take effect."""


class Nodes:
    """One thread's connections."""

    def __init__(self, home):
        # The default retries would hide that an outcome is unknown.
        self.clients = [redis.Redis("127.0.0.1", port, db=2, retry=Retry(NoBackoff(), 0)) for port in args.ports]
        self.home = self.current = home
        self.kills = 0

    def once(self, request):
        # Go back after a restart, so that every kill hits some clients.
        if self.kills != kills:
            self.kills, self.current = kills, self.home
        try:
            return request(self.clients[self.current % len(self.clients)])
        except (redis.ConnectionError, redis.TimeoutError):
            count("connection_errors")
        except redis.ResponseError as error:
            # In a pipeline, redis-py puts its own words first.
            if not re.search(r"(^|caused error: )(UNKNOWN|UNAVAILABLE|LOADING)\b", str(error)):
                raise
            count("error_replies")
        self.current += 1
        time.sleep(0.05)
        raise Unsure

    def insist(self, request):
        while True:
            try:
                return self.once(request)
            except Unsure:
                pass


def produce(nodes, number):
    for first in range(number * BATCH, args.jobs, PRODUCERS * BATCH):
        jobs = range(first, min(first + BATCH, args.jobs))
        backlog = nodes.insist(lambda client, jobs=jobs: client.lpush(QUEUE, *jobs))
        acknowledged.update(jobs)
        # A short queue leaves jobs to be queued at every kill.
        time.sleep(backlog / 4000)
        if (last := ration) is not None:
            time.sleep(min(0.5, 2 * PRODUCERS * BATCH / max(1, last - first)))


def work(nodes, number):
    mine = PROCESSING[number]
    while not stop.is_set():
        try:
            job = nodes.once(lambda client: client.blmove(QUEUE, mine, 0.2, "RIGHT", "LEFT"))
        except Unsure:
            job = None
        if job is None:
            # Also when idle: a move whose reply was lost may take effect late.
            while nodes.insist(lambda client: client.lmove(mine, QUEUE, "RIGHT", "RIGHT")):
                count("requeued")
        elif args.plant == "lost-job" and job == b"7":
            nodes.insist(lambda client, job=job: client.lrem(mine, 1, job))
        else:
            nodes.insist(lambda client, job=job: client.pipeline().sadd(DONE, job).lrem(mine, 1, job).execute())
            finished.append(int(job))


def consume(nodes, _number):
    script = nodes.clients[0].register_script(RATE_LIMIT)
    limit = 2 * LIMIT if args.plant == "over-limit" else LIMIT
    while not stop.wait(0.02):
        asked = time.monotonic()
        try:
            serial = nodes.once(lambda client: script([GRANTS, SERIAL], [limit, int(WINDOW * 1000)], client))
        except Unsure:
            continue
        if serial:
            grants.append((asked, time.monotonic(), serial))
        else:
            count("refusals")


def release(nodes, token):
    """Returns False only if the token surely did not hold the lock."""
    for attempt in itertools.count():
        try:
            nodes.once(lambda client: client.lock(LOCK).do_release(token))
            return True
        except LockNotOwnedError:
            return attempt > 0
        except Unsure:
            pass


def hold(nodes, token):
    if not section.acquire(blocking=False):
        failures["two-holders"] = "the lock was granted while it was held"
        return
    if args.plant == "two-holders":
        nodes.insist(lambda client: client.delete(LOCK))
    time.sleep(0.02)
    # Asking until there is an answer makes a hold last through an election.
    if nodes.insist(lambda client: client.get(LOCK)) != token:
        failures["lost-lock"] = "the lock lost its token while it was held"
    count("lock_holds")
    section.release()


def contend(nodes, _number):
    doubtful = set()
    while not stop.wait(0.01):
        token = uuid.uuid4().hex.encode()
        try:
            won = nodes.once(lambda client, token=token: client.lock(LOCK, LEASE).acquire(blocking=False, token=token))
        except Unsure:
            # It may take effect even after a release, so keep looking out for it.
            doubtful.add(token)
            continue
        if won:
            hold(nodes, token)
            if not release(nodes, token):
                failures["lost-lock"] = "the lock lost its token before its release"
        elif doubtful and (holder := nodes.insist(lambda client: client.get(LOCK))) in doubtful:
            release(nodes, holder)


def most_grants_in_a_window():
    # A grant was made between its request and its reply. The margin is for rounding and for drift of the clock.
    ends = [(start, start + 0.98 * WINDOW) for start, _, _ in grants]
    return max((sum(start <= asked and told <= end for asked, told, _ in grants) for start, end in ends), default=0)


def summary():
    names = ["requeued", "refusals", "lock_holds", "connection_errors", "error_replies"]
    jobs = len(set(finished))
    own = {"jobs": jobs, "duplicates": len(finished) - jobs, "grants": len(grants), "kills": kills}
    return own | {name: counts[name] for name in names}


def abort(reason):
    print(reason, failures, summary(), sep="\n", file=sys.stderr, flush=True)
    # Other threads may be waiting for a node or for the caller.
    os._exit(1)


def start(task, threads):
    started = [threading.Thread(target=task, args=(Nodes(i), i), daemon=True) for i in range(threads)]
    for thread in started:
        thread.start()
    return started


def wait_for(condition):
    while not condition():
        time.sleep(0.02)


def wait_for_activity():
    granted, held = len(grants), counts["lock_holds"]
    wait_for(lambda: len(grants) > granted and counts["lock_holds"] > held)


def drained(client):
    pipe = client.pipeline()
    for key in (QUEUE, *PROCESSING):
        pipe.llen(key)
    return not any(pipe.execute())


threading.excepthook = lambda raised: abort("".join(traceback.format_exception(raised.exc_value)))
watchdog = threading.Timer(args.seconds, abort, ["out of time"])
watchdog.daemon = True
watchdog.start()

others = start(work, WORKERS) + start(consume, CONSUMERS) + start(contend, CONTENDERS)
producers = start(produce, PRODUCERS)
for mark, following in itertools.pairwise([*MARKS, 0.95]):
    wait_for(lambda mark=mark: len(set(finished)) >= mark * args.jobs)
    ration = following * args.jobs
    print("progress", flush=True)
    if sys.stdin.readline():
        kills += 1
        wait_for_activity()
    ration = None

for thread in producers:
    thread.join()
nodes = Nodes(0)
wait_for(lambda: nodes.insist(drained))
wait_for_activity()
stop.set()
for thread in others:
    thread.join()

stored = {int(job) for job in nodes.insist(lambda client: client.smembers(DONE))}
if lost := acknowledged - (stored & set(finished)):
    failures["lost-job"] = f"{len(lost)} acknowledged jobs are not done, such as {sorted(lost)[:10]}"
if (most := most_grants_in_a_window()) > LIMIT:
    failures["over-limit"] = f"{most} grants in one window, with a limit of {LIMIT}"
if len({serial for _, _, serial in grants}) < len(grants):
    failures["lost-grant"] = "two grants have one number"
totals = summary()
if totals["duplicates"] > BATCH * (totals["connection_errors"] + totals["error_replies"]):
    failures["duplicates"] = "more jobs ran twice than the failed requests explain"
if len(acknowledged) < args.jobs or totals["connection_errors"] < kills:
    failures["idle"] = "not every job was queued, or a kill hit no client"
if len(grants) < LIMIT or not totals["refusals"] or totals["lock_holds"] < 10:
    failures["idle"] = "the rate limit or the lock was hardly used"

print(json.dumps(totals), flush=True)
sys.exit("\n".join(f"{check}: {what}" for check, what in failures.items()) or 0)
