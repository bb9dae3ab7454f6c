import threading
from itertools import count, islice

import pytest

from edgecls.system import parallel


@pytest.fixture
def taking(monkeypatch):
    """Maps over items, each of which is the seconds that it seems to take."""
    clock, started = [0.0], []
    monkeypatch.setattr(parallel, "perf_counter", lambda: clock[0])

    def work(item):
        number, seconds = item
        clock[0] += seconds
        started.append(number)
        return number, threading.current_thread() is threading.main_thread()

    return lambda seconds: (parallel.ordered_map(work, [*enumerate(seconds)], 2), started)


@pytest.mark.parametrize(("seconds", "threads"), [(5e-6, False), (40e-6, True), (5e-3, True)])
def test_only_work_that_gains_from_threads_gets_them_and_all_stays_in_order(
    seconds, threads, taking
):
    numbers, in_main = zip(*taking([seconds] * 5000)[0], strict=True)
    assert (numbers, in_main[-1]) == (tuple(range(5000)), not threads)


def test_a_few_quick_items_at_the_start_do_not_make_it_read_far_ahead(taking):
    results, started = taking([40e-6] * 5 + [5e-3] * 5000)
    assert max(len(started) - done for done, _ in zip(count(), islice(results, 1000))) <= 8 * 16
