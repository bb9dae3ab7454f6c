"""Messages and progress, on stderr. Results go to stdout, through `display.printing`."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic

CONTROLS = r"\x00-\x1f\x7f-\x9f\ud800-\udfff"  # the last are bytes of a name that is not UTF-8
_LAYOUT = r"\u2028-\u202e\u2066-\u2069"  # these break a line, or reverse it
_CLEAR_LINE = "\r\033[K"
_BAR_WIDTH = 20
_SECONDS_BETWEEN_DRAWS, _SECONDS_BETWEEN_LINES = 0.2, 10

_is_the_program = False
_bar_is_shown = False


def say(message: str) -> None:
    """Tell the user. In somebody else's program, that is a warning of the logger `edgecls`."""
    _clear_bar()
    if _is_the_program:
        sys.stderr.write(printable(message) + "\n")
        sys.stderr.flush()
    else:
        import logging

        logging.getLogger("edgecls").warning("%s", printable(message))


@contextmanager
def as_the_program() -> Iterator[None]:
    """The command line prints its messages itself, whatever a library has done to `logging`."""
    global _is_the_program
    was, _is_the_program = _is_the_program, True
    try:
        yield
    finally:
        _is_the_program = was


def printable(text: str, unsafe: str = CONTROLS + _LAYOUT) -> str:
    """A name with its control characters spelled out, so that it cannot steer the terminal."""
    if text.isprintable():
        return text
    return re.sub(f"[{unsafe}]", lambda found: ascii(found[0])[1:-1], text)


class Progress:
    """A terminal shows a bar, and a log gets a line now and then."""

    def __init__(self, title: str, total: int | None) -> None:
        self._title, self._total, self._is_terminal = title, total, sys.stderr.isatty()
        self._pause = _SECONDS_BETWEEN_DRAWS if self._is_terminal else _SECONDS_BETWEEN_LINES
        self._shown = monotonic()
        self._first: tuple[float, int] | None = None

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *_: object) -> None:
        _clear_bar()

    def __call__(self, done: int, status: str = "") -> None:
        global _bar_is_shown
        now = monotonic()
        self._first = self._first or (now, done)  # the first step is slow, so time from its end
        if now - self._shown < self._pause or done == self._first[1]:
            return
        self._shown, amount, left = now, f"{done:,}", ""
        if self._total:
            share = done / self._total
            pace = (now - self._first[0]) / (done - self._first[1])
            minutes, seconds = divmod(round(pace * (self._total - done)), 60)
            bar = ("#" * round(share * _BAR_WIDTH)).ljust(_BAR_WIDTH, "-")
            amount = f"{bar} {share:4.0%}" if self._is_terminal else f"{share:4.0%}"
            left = f"{minutes}:{seconds:02} left"
        line = "  ".join(filter(None, [self._title, amount, status, left]))
        if not self._is_terminal:
            say(line)
            return
        from shutil import get_terminal_size

        sys.stderr.write(_CLEAR_LINE + printable(line)[: get_terminal_size().columns - 1])
        sys.stderr.flush()
        _bar_is_shown = True


def _clear_bar() -> None:
    global _bar_is_shown
    if _bar_is_shown:
        _bar_is_shown = False
        sys.stderr.write(_CLEAR_LINE)
        sys.stderr.flush()
