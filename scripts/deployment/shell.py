"""Running programs, and waiting."""

import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")
ROOT = Path(__file__).resolve().parents[2]
BEGAN = time.monotonic()


def say(text: str) -> None:
    print(f"{time.monotonic() - BEGAN:5.0f} s  {text}", flush=True)


def run(*words: object, stdin: str = "", timeout: float = 300) -> str:
    done = subprocess.run(
        list(map(str, words)), input=stdin, capture_output=True, text=True, timeout=timeout, check=False
    )
    if done.returncode != 0:
        raise RuntimeError(f"{' '.join(map(str, words))}: {done.stderr.strip()}")
    return done.stdout


def start(work: Path, *words: object) -> None:
    """It ends with the namespace, and logs to a file of its name."""
    with (work / f"{words[0]}.log").open("a") as log:
        subprocess.Popen(list(map(str, words)), stdout=log, stderr=log)


def eventually(what: str, condition: Callable[[], T], seconds: float = 300) -> T:
    limit, last = time.monotonic() + seconds, ""
    while time.monotonic() < limit:
        try:
            if result := condition():
                return result
        except RuntimeError as error:
            last = f" ({error})"
        time.sleep(0.5)
    raise RuntimeError(f"waited in vain until {what}{last}")
