"""Reading the manual's code blocks, and running them in a test's time."""

import re
import shlex
from pathlib import Path

import edgecls_train

ROOT = Path(__file__).parents[1]
WALK_THROUGHS = ["first-model.md", "home-assistant.md", "first-detector.md"]


def blocks(page, kinds="sh|python"):
    return re.findall(rf"(?ms)^```({kinds})\n(.*?)^```", page.read_text())


def commands(text):
    """Each line that runs edgecls, with its words after that, and any file that it writes to."""
    for line in re.findall(r"(?m)^(?:.*\| )?edgecls .*", text):
        command, _, target = line.partition("#")[0].partition(">")
        yield line, shlex.split(command.partition("edgecls ")[2]), target.strip()


def shorten_training(monkeypatch):
    """Whole runs are for the benchmarks."""
    train = edgecls_train.train

    def quickly(*data, **options):
        small = {} if "arch" in options else {"size": 48}
        return train(*data, **small | options | {"fast": True})

    monkeypatch.setattr(edgecls_train, "train", quickly)
