"""Whatever FFmpeg reads, through PyAV: video files, RTSP, HTTP and USB cameras."""

from collections.abc import Generator
from functools import partial
from typing import Any

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from edgecls.errors import StreamError
from edgecls.pictures import Pixels
from edgecls.streams.frame import Frame
from edgecls.streams.mjpeg import ASSUMED_FPS

Frames = Generator[Frame, None, None]

_TIMEOUT_SECONDS = 10.0


def read_file(path: str) -> Frames:
    # A playlist that is named as a video must not lead to the network.
    return read(f"file:{path}", {"protocol_whitelist": "file"}, live=False)


def read_address(address: str) -> Frames:
    options = {"rtsp_transport": "tcp", "analyzeduration": "500000", "tls_verify": "1"}
    return read(address, options, live=None)


def read(place: str, options: dict[str, str], live: bool | None, form: str | None = None) -> Frames:
    """With `live` undecided, what has a known length is a recording."""
    try:
        timeout = None if live is False else _TIMEOUT_SECONDS
        with av.open(
            place, "r", form, options, timeout=timeout, metadata_errors="ignore"
        ) as opened:
            if not opened.streams.video:
                raise StreamError("it holds no video")
            still = opened.format.name in ("image2", "jpeg_pipe", "png_pipe") and live is None
            endless = not opened.duration and (opened.size or 0) <= 0
            yield from _frames(opened, still or endless if live is None else live)
    except (av.FFmpegError, OSError) as error:
        raise StreamError(str(error.strerror or type(error).__name__).rstrip(".")) from error


def _frames(container: Any, live: bool) -> Frames:
    track = container.streams.video[0]
    if not track.codec_context:
        raise StreamError("FFmpeg has no decoder for its video")
    track.thread_type = "SLICE" if live else "AUTO"  # decoding several frames at once delays them
    converter, count, reached, damaged = VideoReformatter(), 0, 0.0, False

    def frame(convert: Any, size: int, item: Any) -> Frame:
        nonlocal count, reached
        timed = item.pts is not None and item.time_base
        at = (item.pts - (track.start_time or 0)) * item.time_base if timed else count / ASSUMED_FPS
        count, reached = count + 1, float(at + (item.duration or 0) * (item.time_base or 0))
        return Frame(convert, size, live, None if live else float(at))

    for packet in container.demux(track):
        damaged |= packet.is_corrupt
        if track.codec_context.name == "mjpeg":  # a photo's own path decodes these, and scaled
            if packet.size:
                yield frame(partial(bytes, packet), packet.size, packet)
            continue
        try:
            for decoded in packet.decode():
                size = 2 * decoded.width * decoded.height
                yield frame(partial(_upright_rgb, decoded, converter), size, decoded)
        except av.InvalidDataError:  # one damaged packet is not the end
            damaged = True
    alone = len(container.streams) == 1  # or else the sound may just be longer
    stated = (
        track.duration * track.time_base
        if track.duration
        else alone * (container.duration or 0) / 1e6
    )
    if not live and (damaged or reached < 0.9 * stated - 0.5):
        raise StreamError(f"it is cut short or damaged, and gave only {count} frames")


def _upright_rgb(frame: Any, converter: VideoReformatter) -> Pixels:
    """A phone stores its video as the sensor saw it, and notes how it was held."""
    pixels: Any = converter.reformat(frame, format="rgb24", threads=1).to_ndarray()
    return np.rot90(pixels, round(frame.rotation / 90))
