"""Kills the node that redis-py found by Sentinel's discovery: sentinel_clients.py PID_TO_KILL PORT..."""

import faulthandler
import os
import signal
import sys
import time
import uuid

import redis

faulthandler.dump_traceback_later(60, exit=True)

pid, *ports = map(int, sys.argv[1:])
sentinel = redis.Sentinel([("127.0.0.1", port) for port in ports])
client = sentinel.master_for("mymaster", db=2)
key = uuid.uuid4().hex
assert client.set(key, "before")
first = client.connection_pool.master_address

os.kill(pid, signal.SIGKILL)

# As with Redis, commands may fail until there is a new leader. This one is safe to repeat.
while True:
    try:
        assert client.set(f"{key}:later", "after")
        break
    except (redis.ConnectionError, redis.TimeoutError) as error:
        print(repr(error), flush=True)
    except redis.ResponseError as error:
        if not str(error).startswith(("UNKNOWN", "UNAVAILABLE")):
            raise
        print(repr(error), flush=True)
    time.sleep(0.1)

assert client.mget(key, f"{key}:later") == [b"before", b"after"]
assert client.connection_pool.master_address != first, "the client was not on the node that was killed"
