"""Runs a Celery worker on one node and its client on another: celery_jobs.py URL_A URL_B."""

import contextlib
import os
import signal
import subprocess
import sys
import time

from celery import Celery, chord, group

# The worker is this same program, started with `worker` in the place of URL_A.
worker_url, url = sys.argv[1:]
app = Celery("jobs", broker=url, backend=url)


@app.task
def add(x, y):
    return x + y


@app.task
def total(numbers):
    return sum(numbers)


@app.task
def clock():
    return time.time()


@app.task
def fail():
    raise ValueError("as planned")


@app.task(bind=True)
def succeed_at_the_third_try(task):
    if task.request.retries < 2:
        raise task.retry(countdown=0)
    return task.request.retries


def client():
    # This one waits in the queue, as the worker is still starting.
    first = add.delay(2, 3)
    assert first.get() == 5
    assert app.AsyncResult(first.id).state == "SUCCESS"
    first.forget()
    assert app.AsyncResult(first.id).state == "PENDING"

    start = time.time()
    later = clock.apply_async(countdown=1)
    assert (add.s(1, 2) | add.s(3) | add.s(4))().get() == 10
    assert group(add.s(i, i) for i in range(20))().get() == [2 * i for i in range(20)]
    assert chord(add.s(i, 1) for i in range(10))(total.s()).get() == 55
    assert succeed_at_the_third_try.delay().get() == 2
    failed = fail.delay()
    assert repr(failed.get(propagate=False)) == "ValueError('as planned')"
    assert failed.state == "FAILURE"
    assert later.get() >= start + 1

    # Remote control goes by publish and subscribe, not by the queue.
    (reply,) = app.control.ping(timeout=5, limit=1)
    assert list(reply.values()) == [{"ok": "pong"}]


def out_of_time(*_):
    # Not an Exception, which Celery might take for a reason to retry.
    raise KeyboardInterrupt("out of time")


if worker_url == "worker":
    # The default is a process for each core.
    app.worker_main(["--quiet", "worker", "--concurrency=2"])
else:
    worker = subprocess.Popen([sys.executable, __file__, "worker", worker_url], process_group=0)
    try:
        signal.signal(signal.SIGALRM, out_of_time)
        signal.alarm(60)
        client()
        worker.terminate()
        assert worker.wait() == 0
    finally:
        # The worker's pool would outlive it, and keep the caller's pipes open.
        with contextlib.suppress(ProcessLookupError):
            os.killpg(worker.pid, signal.SIGKILL)
