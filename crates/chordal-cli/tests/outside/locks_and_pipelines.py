"""Runs redis-py's locks, transactions, scripts and messages through two nodes: locks_and_pipelines.py URL_A URL_B."""

import faulthandler
import sys
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import redis
from redis.exceptions import LockNotOwnedError, NoScriptError


@contextmanager
def raises(kind, text=""):
    try:
        yield
    except kind as error:
        assert text in str(error), error
    else:
        raise AssertionError(f"no {kind.__name__}")


def in_threads(work, clients):
    with ThreadPoolExecutor(len(clients)) as pool:
        list(pool.map(work, clients))


def contended_lock(a, b, key):
    holders = []

    def work(client):
        for _ in range(5):
            with client.lock(key, timeout=30):
                holders.append(client)
                # This loses updates unless the lock excludes.
                client.set(f"{key}:count", int(client.get(f"{key}:count") or 0) + 1)
                assert len(holders) == 1
                holders.pop()

    in_threads(work, [a, b] * 2)
    assert a.get(f"{key}:count") == b"20"
    assert not b.exists(key)


def lock_lifetime(a, b, key):
    mine, theirs = a.lock(key, timeout=30), b.lock(key, timeout=30)
    assert mine.acquire(blocking=False)
    assert not theirs.acquire(blocking=False)
    assert mine.owned() and theirs.locked() and not theirs.owned()
    assert mine.extend(60)
    assert 75_000 < b.pttl(key) <= 90_000
    assert mine.reacquire()
    assert 15_000 < b.pttl(key) <= 30_000

    start = time.monotonic()
    assert mine.extend(0.3, replace_ttl=True)
    assert theirs.acquire()
    assert time.monotonic() - start > 0.29
    for act in (lambda: mine.extend(1), mine.reacquire, mine.release):
        with raises(LockNotOwnedError):
            act()
    assert theirs.owned()
    theirs.release()
    assert not mine.locked()


def pipelines(a, b, key):
    pipe = a.pipeline()
    pipe.incr(f"{key}:n").expire(f"{key}:n", 60)
    pipe.hset(f"{key}:h", mapping={"x": 1, "y": 2}).hgetall(f"{key}:h")
    pipe.rpush(f"{key}:l", "p", "q").lrange(f"{key}:l", 0, -1)
    pipe.sadd(f"{key}:s", "m").smembers(f"{key}:s")
    pipe.zadd(f"{key}:z", {"m": 1.5}).zscore(f"{key}:z", "m")
    assert pipe.execute() == [1, True, 2, {b"x": b"1", b"y": b"2"}, 2, [b"p", b"q"], 1, {b"m"}, 1, 1.5]

    # A command that fails as it runs stops no other. One that is refused as it is queued stops all.
    with raises(redis.ResponseError, "WRONGTYPE"):
        b.pipeline().incr(f"{key}:h").incr(f"{key}:n").execute()
    with raises(redis.ResponseError, "wrong number of arguments"):
        b.pipeline().incr(f"{key}:n").execute_command("GET").execute()
    assert a.get(f"{key}:n") == b"2"

    def work(client):
        for _ in range(20):
            left, right = client.pipeline().incr(f"{key}:left").incr(f"{key}:right").execute()
            assert left == right

    in_threads(work, [a, b] * 2)
    assert b.mget(f"{key}:left", f"{key}:right") == [b"80", b"80"]


def watched_transactions(a, b, key):
    with a.pipeline() as pipe:
        pipe.watch(key)
        # The key is as absent afterwards as before, and yet it changed.
        b.set(key, "brief")
        b.delete(key)
        pipe.multi()
        with raises(redis.WatchError):
            pipe.set(key, "stale").execute()
    assert b.get(key) is None

    def increment(pipe):
        value = int(pipe.get(key) or 0)
        pipe.multi()
        pipe.set(key, value + 1)

    in_threads(lambda client: [client.transaction(increment, key) for _ in range(10)], [a, b] * 2)
    assert a.get(key) == b"40"


def scripts(a, b, key):
    # The key in the comment makes it a script that no node has seen.
    script = a.register_script(f"""-- {key}
        local order = cjson.decode(ARGV[1])
        local total = redis.call('HINCRBY', KEYS[1], order.item, order.count)
        return {{total, cjson.encode({{item = order.item}})}}
    """)
    order = '{"item": "tea", "count": 2}'
    with raises(NoScriptError):
        b.evalsha(script.sha, 1, key, order)
    assert script([key], [order]) == [2, b'{"item":"tea"}']
    # Not script(client=b), which would hide a miss by loading it again.
    assert b.evalsha(script.sha, 1, key, order) == [4, b'{"item":"tea"}']
    assert b.script_exists(script.sha, "0" * 40) == [True, False]
    pipe = script([key], [order], client=b.pipeline())
    assert pipe.hget(key, "tea").execute() == [[6, b'{"item":"tea"}'], b"6"]


def messages(a, b, key):
    def receive(subscriber):
        while (message := subscriber.get_message(timeout=1)) is None:
            pass
        return message["type"], message["channel"].decode(), message["data"]

    with a.pubsub() as by_name, b.pubsub() as by_pattern:
        by_name.subscribe(key)
        assert receive(by_name) == ("subscribe", key, 1)
        by_pattern.psubscribe(f"{key}*")
        assert receive(by_pattern) == ("psubscribe", f"{key}*", 1)
        assert b.pubsub_numsub(key) == [(key.encode(), 1)]
        assert b.pubsub_channels(f"{key}*") == [key.encode()]

        bodies = [b"\r\n\0\xff%d" % i for i in range(20)]
        for publisher in (a, b):
            assert [publisher.publish(key, body) for body in bodies] == [2] * len(bodies)
            assert [receive(by_name) for _ in bodies] == [("message", key, body) for body in bodies]
            assert [receive(by_pattern) for _ in bodies] == [("pmessage", key, body) for body in bodies]

        by_name.unsubscribe(key)
        assert receive(by_name) == ("unsubscribe", key, 0)
        while b.pubsub_numsub(key) != [(key.encode(), 0)]:
            time.sleep(0.02)


faulthandler.dump_traceback_later(60, exit=True)
for protocol in (2, 3):
    a, b = (redis.Redis.from_url(url, protocol=protocol) for url in sys.argv[1:])
    for check in (contended_lock, lock_lifetime, pipelines, watched_transactions, scripts, messages):
        print(f"{check.__name__} in protocol {protocol}", flush=True)
        check(a, b, f"{check.__name__}:{uuid.uuid4().hex}")
