"""A lazy, ordered map over all cores."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sized
from itertools import islice
from time import perf_counter
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

# Each thread needs this much of an item's time, or they spend it passing the GIL around.
_WORTH_A_THREAD = 12e-6
_CHUNK_SECONDS, _USUAL_CHUNK = 0.01, 16  # the longer of the two, since handing one over is slow
_QUICK, _UNTIMED = 300e-6, 32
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
    largest_chunk = 1 + len(items) // (8 * workers) if isinstance(items, Sized) else 1
    remaining = iter(items)
    times = deque[float](maxlen=3)
    for item in remaining:
        start = perf_counter()
        result = function(item)
        times.append(perf_counter() - start)
        yield result
        if len(times) == times.maxlen and workers > 1 and min(times) > 2 * _WORTH_A_THREAD:
            usual = sorted(times)[1]
            threads = min(workers, int(usual / _WORTH_A_THREAD))
            chunk_size = min(max(_USUAL_CHUNK, int(_CHUNK_SECONDS / usual)), largest_chunk)
            yield from _threaded(function, remaining, threads, chunk_size)
        elif times[-1] < _QUICK:  # reading the clock would show, and a few bad files would mislead
            yield from map(function, islice(remaining, _UNTIMED))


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
