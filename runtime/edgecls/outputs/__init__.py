"""Where answers go. Each output is a function in a module here, and a row in `OUTPUTS`."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from edgecls.errors import EdgeclsError, OptionError
from edgecls.outputs.options import OutputOptions
from edgecls.system.terminal import say

if TYPE_CHECKING:
    from edgecls.scene import Scene
    from edgecls.streams import Sighting

Send: TypeAlias = Callable[["Sighting"], None]


class Setting(NamedTuple):
    """What an output is opened with."""

    options: OutputOptions
    scene: Callable[[], "Scene"]  # the one in use, which a service may replace
    from_stream: bool
    problems: dict[str, str]  # where an output notes, under its name, what it cannot reach
    on_new_scene: list[Callable[[], None]]  # and where it asks to be told of a replacement


def _printed(seen: "Sighting", options: OutputOptions) -> bool:
    return seen.changed or bool(seen.result.error and not seen.repeated) or not options.changes


def _answers(seen: "Sighting", _: OutputOptions) -> bool:
    return not seen.result.error


def _new_answers(seen: "Sighting", _: OutputOptions) -> bool:
    return not (seen.result.error or seen.repeated)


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
    "mqtt": Output("mqtt", _answers),
    "save": Output("saving", _new_answers),
    "heatmaps": Output("heatmaps", _new_answers),
}


def check_outputs(options: OutputOptions, scene: "Scene") -> None:
    """Refuse an output that no region has anything for."""
    refusals = []
    for _, model, *_ in scene.regions:
        try:
            model.task.accept(heatmaps=options.heatmaps)
        except OptionError as error:
            refusals.append(error)
    if refusals and len(refusals) == len(scene.regions):
        raise refusals[0]


@contextmanager
def open_outputs(setting: Setting, lenient: bool = False) -> Iterator[Send]:
    """If it is `lenient`, an output that fails is noted as a problem, and the others go on."""
    options = setting.options
    check_outputs(options, setting.scene())
    with ExitStack() as stack:
        opened, failed = [], set[str]()
        for name, output in OUTPUTS.items():
            if getattr(options, name):
                opener = getattr(import_module(f"{__name__}.{output.module}"), f"open_{name}")
                opened.append((name, stack.enter_context(opener(setting)), output.takes))

        def send(seen: "Sighting") -> None:
            for name, output, takes in opened:
                try:
                    if takes(seen, options):
                        output(seen)
                        if name in failed:
                            failed.remove(name)
                            setting.problems.pop(name, None)
                except (OSError, EdgeclsError) as error:
                    if not lenient:
                        raise
                    if name not in setting.problems:
                        failed.add(name)
                        setting.problems[name] = f"The {name} output failed: {error}."
                        say(setting.problems[name])

        yield send
