"""Turning a video into a folder of its different frames."""

import tempfile
from pathlib import Path

from edgecls.datasets.quality.variety import Variety
from edgecls.errors import DataError
from edgecls.preprocessing.decode import encode
from edgecls.preprocessing.unreadable import or_unreadable
from edgecls.streams import open_stream
from edgecls.streams.watcher import thinned
from edgecls.system.files import write_file
from edgecls.system.terminal import Progress, say
from edgecls_train.labelling.pile import MOST_PICTURES

_FPS = 2


def folder_of_frames(video: Path) -> Path:
    """It is made beside the video, once, and takes its name only when it is whole."""
    folder = video.with_name(f"{video.stem}-frames")
    if folder.exists():
        say(f"Continuing with {folder}. To read the video again, move that folder away.")
        return folder
    variety, count = Variety(), 0
    with (
        tempfile.TemporaryDirectory(prefix=f".{folder.name}-", dir=video.parent) as staging,
        open_stream(video) as stream,
        Progress("Frames kept", None) as report,
    ):
        (frames := Path(staging, "frames")).mkdir()
        for frame in thinned(stream, _FPS):
            if or_unreadable(variety.admits, picture := frame.picture) is not True:
                continue
            if (count := count + 1) > MOST_PICTURES:
                raise DataError(f"{video} has over {MOST_PICTURES:,} different frames. Cut it up.")
            content = picture if isinstance(picture, bytes) else encode(picture, "JPEG")
            write_file(frames / f"{video.stem}-{frame.index:06}.jpg", content, durable=False)
            report(count)
        if not count:
            raise DataError(f"{video} has no frame that can be read.")
        frames.rename(folder)
    say(f"Saved {count:,} different frames in {folder}")
    return folder
