from contextlib import suppress
from functools import partial
from pathlib import Path

import click

from edgecls.cli import options
from edgecls.display import printing
from edgecls.errors import EdgeclsError
from edgecls.outputs.options import OutputOptions
from edgecls.system.passwords import without_secrets
from edgecls.system.terminal import Progress, say

_LIVE_FPS, _LIVE_COUNT = 2.0, 100


@click.command("capture")
@click.argument("source", type=click.Path(), callback=options.address)
@click.option("--label", required=True, metavar="NAME", help="The class that the camera sees.")
@click.option("--out", type=options.path, default="photos", metavar="DATA", help="[photos]")
@click.option("--count", type=click.IntRange(min=1), help="Photos to take [100; all of a video].")
@options.fps
@options.save_limit
def command(
    source: str,
    label: str,
    out: Path,
    count: int | None,
    fps: float | None,
    save_limit: float | None,
) -> None:
    """Collect training photos of one class, with the camera that the model will use.

    SOURCE is as for predict. A camera gives two photos a second, so move things and change the
    light meanwhile. Ctrl-C stops early. Photos are added to those in DATA/NAME.

    \b
    Example:
      edgecls capture picamera --label open
      edgecls capture walk.mp4 --label weeds --fps 1 --out garden/
    """
    from edgecls.datasets.collection import Collection, folder_name
    from edgecls.preprocessing.decode import decode
    from edgecls.preprocessing.spec import InputSpec
    from edgecls.preprocessing.unreadable import Unreadable, or_unreadable
    from edgecls.streams import open_stream
    from edgecls.streams.labelling import thinned

    if folder_name(label) != label:
        raise click.UsageError(f"--label names a folder. Try {folder_name(label)!r}.")
    saved, collection = 0, None
    limit = OutputOptions.save_limit if save_limit is None else save_limit
    with (
        suppress(KeyboardInterrupt),
        open_stream(source) as stream,
        Progress("Saved", count) as report,
    ):
        for frame in thinned(stream, fps or _LIVE_FPS, only_live=not fps):
            seen = or_unreadable(partial(decode, spec=InputSpec(1, 1, 1)), frame.picture)
            if isinstance(seen, Unreadable):
                say(f"Frame {frame.index}: {seen.error}")
                continue
            collection = collection or Collection(out, limit)
            if not collection.add(frame.picture, label):
                raise EdgeclsError(
                    f"Stopped after {saved} photos. Make room, or raise --save-limit."
                )
            report(saved := saved + 1)
            if saved >= (count or (_LIVE_COUNT if frame.live else saved + 1)):
                break
    click.echo(f"{out / label}: {saved} new photos")
    if not saved:
        raise click.exceptions.Exit(1)
    if sum(path.is_dir() for path in out.iterdir()) > 1:
        printing.print_next("train", out)
    else:
        printing.print_next(
            "capture",
            source if without_secrets(source) == source else "SOURCE",
            "--label",
            "ANOTHER",
            "--out",
            out,
        )
