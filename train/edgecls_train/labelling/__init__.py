"""`edgecls label`: a page that sorts a folder of photos into class folders.

`pile` and `journal` change the files. `features`, `embedding`, `suggestions` and `review` choose
what to ask. `session` joins the two, and `app` serves it.
"""

import os
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from edgecls.errors import DataError, OptionError, require_extra
from edgecls.model import load
from edgecls.streams.names import stream_kind
from edgecls.system.terminal import say
from edgecls_train.labelling.pile import open_pile
from edgecls_train.labelling.session import Session

PathLike = str | os.PathLike[str]


class Sorted(NamedTuple):
    folder: Path
    counts: dict[str, int]  # by class
    model_labelled: dict[str, int]  # of those
    unlabelled: int


def label(
    data: PathLike,
    *,
    model: PathLike | None = None,
    host: str = "127.0.0.1",
    port: int = 8001,
    weights: str | None = None,
    on_ready: Callable[[str], object] = lambda link: None,
) -> Sorted:
    """Serve the page until interrupted. `on_ready` is given its address."""
    require_extra("serve", "Labelling", "starlette", "uvicorn")
    from edgecls.serving.access.listening import listening
    from edgecls_train.labelling.app import make_app

    loaded = load(model) if model else None
    if loaded and not loaded.task.scores_classes:
        raise OptionError(f"--model takes a classifier, and {model} is {loaded.task.noun}.")
    folder = _folder_of(Path(data))
    with open_pile(folder) as pile:
        session = Session(pile, loaded, weights)
        with listening(make_app(session), host, port) as server:
            say(f"Labelling {len(pile.pictures):,} images in {folder}. Open {server.link}")
            say("Every action is saved at once. Press Ctrl-C when you are done.")
            on_ready(server.link)
            with session.reading(), suppress(KeyboardInterrupt):
                server.run()
        by_model = Counter(each.label for each in pile.pictures if each.by_model)
        accepted = {name: by_model[name] for name in pile.classes}
        unlabelled = sum(each.label is None and not each.gone for each in pile.pictures)
        return Sorted(folder, pile.counts(), accepted, unlabelled)


def _folder_of(data: Path) -> Path:
    if data.is_dir():
        return data
    if data.is_file() and stream_kind(str(data)):
        from edgecls_train.labelling.video import folder_of_frames

        return folder_of_frames(data)
    problem = "is neither a folder nor a video" if data.exists() else "does not exist"
    raise DataError(f"{data} {problem}. Give a folder of photos, or a video.")
