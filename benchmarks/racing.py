"""Timing edgecls beside another way to do the same job. Above 1×, edgecls is faster."""

import os
import subprocess
from functools import partial
from time import perf_counter

import numpy as np

from edgecls.latency.timing import median_ms
from harness import print_row


def seconds(work):
    start = perf_counter()
    work()
    return perf_counter() - start


def quick(work):
    return median_ms(work, 0.05) / 1000


def compare(name, beside, ours, theirs, clock=seconds, rounds=5):
    """They take turns, and the median of the rounds' ratios counts."""
    times = np.array([[clock(ours), clock(theirs)] for _ in range(rounds)])
    report(name, beside, np.median(times[:, 0]), np.median(times[:, 1] / times[:, 0]))


def report(name, beside, time, ratio):
    shown = f"{time:.3g} s" if time >= 1 else f"{1000 * time:.3g} ms"
    print_row(name, beside, shown, f"{ratio:.2f}×")


def process(*words, cores=None):
    pin = cores and partial(os.sched_setaffinity, 0, cores)
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    return partial(subprocess.run, [*map(str, words)], check=True, preexec_fn=pin, **quiet)
