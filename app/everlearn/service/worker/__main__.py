"""A worker process: it answers requests from its standard input until that is closed."""

import gc
import os
import pickle
import signal
import sys
import time
import traceback
from collections import defaultdict
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

from threadpoolctl import threadpool_limits

from everlearn.learning.steps import Steps
from everlearn.service.allocator import release_free_memory, use_one_arena
from everlearn.service.worker.messages import Call, Drop, Paused, Resume
from everlearn.service.worker.working import TURN_SECONDS, WorkingCopy

NICENESS = 5  # so that the server's process never waits behind a worker for a core

copies: defaultdict[int, WorkingCopy] = defaultdict(WorkingCopy)
unfinished: dict[int, Steps[Any]] = {}


def handle(request: Call | Resume | Drop) -> Any:
    match request:
        case Call(copy, function, arguments):
            result = function(copies[copy], *arguments)
            return take_turn(copy, result) if isinstance(result, Generator) else result
        case Resume(copy):
            return take_turn(copy, unfinished.pop(copy))
        case Drop(copy):
            copies.pop(copy, None)
            unfinished.pop(copy, None)
            release_free_memory()
            return None


def take_turn(copy: int, steps: Steps[Any]) -> Any:
    deadline = time.monotonic() + TURN_SECONDS
    try:
        while time.monotonic() < deadline:
            next(steps)
    except StopIteration as end:
        return end.value
    unfinished[copy] = steps
    return Paused


def answer(request: Call | Resume | Drop, answers: BinaryIO) -> None:
    try:
        result = handle(request)
    except Exception as error:
        error.add_note(f"In a worker: {traceback.format_exc()}")
        result = error.with_traceback(None)
    try:
        pickle.dump(result, answers, 5)
        answers.flush()
    except BaseException:  # the server would wait for the rest for ever
        os._exit(1)


def main() -> None:
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a library prints must not be taken for an answer
    # Ctrl-C signals the whole process group, but the server needs workers for its last checkpoints.
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, signal.SIG_IGN)
    if sys.platform == "linux":
        os.nice(NICENESS)
        with suppress(OSError):  # when memory runs out, a worker is the one to lose
            Path("/proc/self/oom_score_adj").write_text("1000")
    use_one_arena()
    threadpool_limits(1)  # faster at these sizes, and it keeps results repeatable
    gc.freeze()
    # The work has a thread of its own, so that this one sees at once when the server has gone.
    working = ThreadPoolExecutor(1)
    try:
        while True:
            working.submit(answer, pickle.load(sys.stdin.buffer), answers)
    finally:
        os._exit(0)


main()
