"""Where answers go. Each output is a function in a module here, and a row in `OUTPUTS`."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from edgecls.outputs.options import OutputOptions

if TYPE_CHECKING:
    from edgecls.streams import Sighting
    from edgecls.tasks import Task

Send: TypeAlias = Callable[["Sighting"], None]


class Setting(NamedTuple):
    """What an output is opened with."""

    options: OutputOptions
    task: "Task"
    from_stream: bool


def _printed(seen: "Sighting", options: OutputOptions) -> bool:
    return seen.changed or bool(seen.result.error) or not options.changes


def _answers(seen: "Sighting", _: OutputOptions) -> bool:
    return not seen.result.error


def _changes(seen: "Sighting", _: OutputOptions) -> bool:
    return seen.changed and not seen.result.error


class Output(NamedTuple):
    module: str  # whose function `open_NAME(setting)` is a context manager for a `Send`
    takes: Callable[["Sighting", OutputOptions], bool]


# By the option that turns each on.
OUTPUTS = {
    "text": Output("lines", _printed),
    "json": Output("lines", _printed),
    "csv": Output("table", _printed),
    "on_change": Output("command", _changes),
    "webhook": Output("webhook", _changes),
    "save": Output("pictures", _answers),
    "heatmaps": Output("pictures", _answers),
}


def check_outputs(options: OutputOptions, task: "Task") -> None:
    task.accept(heatmaps=options.heatmaps)
    if options.save:
        task.check_saving(options.min_score)


@contextmanager
def open_outputs(setting: Setting) -> Iterator[Send]:
    options = setting.options
    check_outputs(options, setting.task)
    with ExitStack() as stack:
        opened = []
        for name, output in OUTPUTS.items():
            if getattr(options, name):
                opener = getattr(import_module(f"{__name__}.{output.module}"), f"open_{name}")
                opened.append((stack.enter_context(opener(setting)), output.takes))

        def send(seen: "Sighting") -> None:
            for output, takes in opened:
                if takes(seen, options):
                    output(seen)

        yield send
