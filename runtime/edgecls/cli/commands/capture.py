from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from edgecls.cli import options
from edgecls.display import printing
from edgecls.errors import EdgeclsError, look_up
from edgecls.outputs.options import OutputOptions
from edgecls.system.files import is_scene
from edgecls.system.passwords import without_secrets
from edgecls.system.terminal import Progress, say

if TYPE_CHECKING:
    from edgecls.arrays import Pixels
    from edgecls.preprocessing.spec import Crop, InputSpec

_LIVE_FPS, _LIVE_COUNT = 2.0, 100


@click.command("capture")
@click.argument("source", type=click.Path(), callback=options.address)
@click.option(
    "--label",
    required=True,
    metavar="NAME",
    help="The name of the class that the camera is seeing.",
)
@click.option(
    "--out",
    type=options.path,
    default="photos",
    metavar="DATA",
    help="The folder that holds the class folders (default: photos).",
)
@click.option(
    "--region",
    "regions",
    multiple=True,
    metavar="NAME",
    help="Save only this region of a scene. Repeat it for several.",
)
@click.option(
    "--camera",
    metavar="SOURCE",
    callback=options.address,
    help="Use this camera instead of the scene's.",
)
@click.option(
    "--count",
    type=options.whole(1),
    help="How many photos to take (default: 100, or the whole of a video).",
)
@options.fps
@options.save_limit
def command(
    source: str,
    label: str,
    out: Path,
    regions: tuple[str, ...],
    camera: str | None,
    count: int | None,
    fps: float | None,
    save_limit: float | None,
) -> None:
    """Take training photos of one class, with the camera that the model will use.

    SOURCE is picamera, usb, an rtsp:// or http:// address, a video or a scene file. A camera takes
    two photos a second, so move things and change the light while it runs. Press Ctrl-C to stop
    early. The photos are added to the folder DATA/NAME.

    \b
    Example:
      edgecls capture picamera --label open
      edgecls capture walk.mp4 --label weeds --fps 1 --out garden/
      edgecls capture garage.toml --region left --region right --label taken --out spaces/
    """
    from edgecls.datasets.collection import Collection, folder_name
    from edgecls.preprocessing.unreadable import Unreadable, or_unreadable
    from edgecls.streams import open_stream
    from edgecls.streams.watcher import thinned

    if folder_name(label) != label:
        raise click.UsageError(f"--label names a folder. Try {folder_name(label)!r}.")
    name, spec, crops = _view(source, regions, camera)
    taken, saved, collection = 0, 0, None
    limit = OutputOptions.save_limit if save_limit is None else save_limit
    with (
        suppress(KeyboardInterrupt),
        open_stream(name, spec) as stream,
        Progress("Saved", count) as report,
    ):
        for frame in thinned(stream, fps or _LIVE_FPS, only_live=not fps):
            pictures = or_unreadable(partial(_pictures, crops), frame.picture)
            if isinstance(pictures, Unreadable):
                say(f"Frame {frame.index}: {pictures.error}")
                continue
            collection = collection or Collection(out, limit)
            for picture in pictures:
                if not collection.add(picture, label):
                    raise EdgeclsError(
                        f"Stopped after {saved} photos. Make room, or raise --save-limit."
                    )
                saved += 1
            report(taken := taken + 1)
            if taken >= (count or (_LIVE_COUNT if frame.live else taken + 1)):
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
            *(word for region in regions for word in ("--region", region)),
            "--label",
            "ANOTHER",
            "--out",
            out,
        )


def _view(
    source: str, regions: tuple[str, ...], camera: str | None
) -> tuple[str, "InputSpec", dict[str, "Crop"]]:
    """The camera, the size to ask of it, and the crops to save, if not whole frames."""
    from edgecls.preprocessing.spec import InputSpec
    from edgecls.scene import filled_in
    from edgecls.scenefile import read_scene_file
    from edgecls.streams.sources import PHOTO

    if not is_scene(source):
        if regions or camera:
            raise click.UsageError("--region and --camera are for a scene file.")
        return source, PHOTO, {}
    file = read_scene_file(Path(source))
    if not (camera or "camera" in file.options):
        raise click.UsageError(f"Give --camera, or name a camera in {source}.")
    camera = camera or filled_in({"camera": file.local_options["camera"]}, file.path, {})["camera"]
    chosen = {name: look_up(file.regions, name, "region") for name in regions or file.regions}
    crops = {name: keys["crop"] for name, keys in chosen.items() if "crop" in keys}
    models = {keys.get("model", name) for name, keys in chosen.items()}
    if len(models) > 1 and not regions:
        raise click.UsageError(
            f"Use --region to say which regions show this class: {', '.join(chosen)}."
        )
    if crops and (whole := [name for name in chosen if name not in crops]):
        raise click.UsageError(
            f"{whole[0]} has no crop, so it gives whole frames. Capture it with a separate command."
        )
    return camera, InputSpec(*file.size[::-1], 3), crops


def _pictures(crops: dict[str, "Crop"], frame: "bytes | Pixels") -> list["bytes | Pixels"]:
    from edgecls.preprocessing.decode import decode
    from edgecls.preprocessing.spec import UPRIGHT
    from edgecls.scene import cut_out

    decode(frame, UPRIGHT)  # which fails for a damaged frame
    return [cut_out(frame, name, crop) for name, crop in crops.items()] or [frame]
