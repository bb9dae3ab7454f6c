"""A lazy, ordered map over all cores."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sized
from itertools import islice
from time import perf_counter
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

# Quicker work than this spends longer passing the GIL around than it gains from threads.
_WORTH_A_THREAD = 60e-6
_MAX_CHUNK = 16
_UNTIMED = 64
_SLOW_SOURCE = 0.005


def core_count() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def ordered_map(
    function: Callable[[Item], Result], items: Iterable[Item], workers: int | None = None
) -> Generator[Result, None, None]:
    """Yield `function(item)` in order, reading only a few items ahead."""
    workers = workers or core_count()
    # An iterator may be a live source, whose items should not wait for a chunk to fill.
    chunk_size = min(_MAX_CHUNK, 1 + len(items) // (8 * workers)) if isinstance(items, Sized) else 1
    remaining = iter(items)
    slow_in_a_row = 0
    for item in remaining:
        start = perf_counter()
        result = function(item)
        slow_in_a_row = slow_in_a_row + 1 if perf_counter() - start > _WORTH_A_THREAD else 0
        yield result
        if not slow_in_a_row:  # for work this quick, even reading the clock shows
            yield from map(function, islice(remaining, _UNTIMED))
        if slow_in_a_row == 3 and workers > 1:
            yield from _threaded(function, remaining, workers, chunk_size)


def _threaded(
    function: Callable[[Item], Result], items: Iterator[Item], workers: int, chunk_size: int
) -> Iterator[Result]:
    from concurrent.futures import Future, ThreadPoolExecutor

    pending: deque[Future[list[Result]]] = deque()
    pool = ThreadPoolExecutor(workers)
    try:
        asked = perf_counter()
        while chunk := list(islice(items, chunk_size)):
            # No answer should wait for a slow source's next item.
            ahead = 0 if chunk_size == 1 and perf_counter() - asked > _SLOW_SOURCE else 3 * workers
            pending.append(pool.submit(list, map(function, chunk)))
            while pending and (len(pending) > ahead or pending[0].done()):
                yield from pending.popleft().result()
            asked = perf_counter()
        while pending:
            yield from pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
