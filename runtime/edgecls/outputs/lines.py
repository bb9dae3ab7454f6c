"""A line on stdout for each answer: for people, or as JSON."""

from collections.abc import Iterator
from contextlib import contextmanager

from edgecls.display.printing import print_json, print_result
from edgecls.outputs import Send, Setting
from edgecls.streams.sighting import Sighting
from edgecls.system.terminal import printable, say


@contextmanager
def open_text(setting: Setting) -> Iterator[Send]:
    def send(seen: Sighting) -> None:
        name = f"{seen.input} #{seen.frame.index}" if seen.numbered and seen.frame else seen.input
        if seen.region is not None:
            name += f" {seen.region}"
        if error := seen.result.error:
            say(f"{name}: {error}" if seen.numbered else error)
        else:
            print_result(printable(f"{name}: {seen.result.text(setting.options.labels_listed)}"))

    yield send


@contextmanager
def open_json(setting: Setting) -> Iterator[Send]:
    yield lambda seen: print_json(seen.to_json(setting.options.labels_listed))
