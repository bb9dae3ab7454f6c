"""Whatever FFmpeg reads, through PyAV: video files, RTSP, HTTP and USB cameras."""

import struct
import threading
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from functools import partial
from time import monotonic
from typing import Any, NamedTuple

import av
from av.video.reformatter import VideoReformatter

from edgecls.arrays import Pixels
from edgecls.errors import StreamError
from edgecls.preprocessing.spec import InputSpec, least_size
from edgecls.streams.frame import Frame
from edgecls.streams.readers import hdr, mjpeg

Frames = Generator[Frame, None, None]

_TIMEOUT_SECONDS = 10.0
_LONGEST_WITHOUT_VIDEO = 30.0  # seconds of other packets. Some cameras send few key frames.
_SMALLEST_HDR_SIDE = 480
# Before version 19, PyAV refuses a file whose title is not UTF-8, unless it is told otherwise.
_LENIENT: dict[str, Any] = {"metadata_errors": "ignore"} if av.__version__ < "19" else {}


class _Turn(NamedTuple):
    """A phone stores its video as the sensor saw it, and notes how it was held."""

    swapped: bool = False
    across: int = 1
    down: int = 1


def read_file(path: str, spec: InputSpec) -> Frames:
    # A playlist that is named as a video must not lead to the network.
    with explained(), open_container(f"file:{path}", {"protocol_whitelist": "file"}) as opened:
        yield from frames(opened, spec, live=False)


def read_address(address: str, spec: InputSpec) -> Frames:
    """What has a known length is a recording."""
    import ssl

    options = {"rtsp_flags": "prefer_tcp", "analyzeduration": "500000", "tls_verify": "1"}
    if certificates := ssl.get_default_verify_paths().cafile:  # PyAV's own FFmpeg knows of none
        options["ca_file"] = certificates
    connect = partial(open_container, address, timeout=_TIMEOUT_SECONDS)
    with explained():
        try:
            opened = connect(options)
        except av.InvalidDataError:
            if not address.lower().startswith("http"):
                raise
            # An ESP32 camera sends no boundary before its first frame, which FFmpeg insists on.
            with connect(options | {"probesize": "32"}, form="data") as opened:
                yield from mjpeg.read_chunks(map(bytes, opened.demux()))
            return
        with opened:
            still = opened.format.name in ("image2", "jpeg_pipe", "png_pipe")
            endless = not opened.duration and (opened.size or 0) <= 0
            yield from frames(opened, spec, live=still or endless)


def open_container(
    place: str, options: dict[str, str], form: str | None = None, timeout: float | None = None
) -> Any:
    return av.open(place, "r", format=form, options=options, timeout=timeout, **_LENIENT)


@contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except av.ExitError as error:
        raise StreamError(f"it sent nothing for {_TIMEOUT_SECONDS:g} seconds") from error
    except (av.FFmpegError, OSError) as error:
        raise StreamError(str(error.strerror or type(error).__name__).rstrip(".")) from error


def frames(container: Any, spec: InputSpec, live: bool) -> Frames:
    if not container.streams.video:
        raise StreamError("it holds no video")
    track = container.streams.video[0]
    if not track.codec_context:
        raise StreamError("FFmpeg has no decoder for its video")
    is_jpeg = track.codec_context.name == "mjpeg"
    # Decoding several frames at once delays them.
    track.codec_context.thread_type = "SLICE" if live or is_jpeg else "AUTO"
    converter, turn = VideoReformatter(), _Turn() if live else None
    count, reached, damaged, last_frame = 0, 0.0, False, monotonic()
    has_begun = not live or is_jpeg
    converting = threading.Lock()  # a page's preview may want the converter at the same time

    def upright_rgb(decoded: Any, turn: _Turn) -> Pixels:
        with converting:
            return _upright_rgb(decoded, converter, turn, spec)

    def frame(convert: Any, size: int, item: Any) -> Frame:
        nonlocal count, reached, last_frame
        timed = item.pts is not None and item.time_base
        since = item.pts - (track.start_time or 0) if timed else 0
        at = float(since * item.time_base) if timed else count / mjpeg.ASSUMED_FPS
        count, reached = count + 1, at + float((item.duration or 0) * (item.time_base or 0))
        last_frame = monotonic()
        return Frame(convert, size, live, None if live else at)

    for packet in container.demux() if live else container.demux(track):
        if live and monotonic() - last_frame > _LONGEST_WITHOUT_VIDEO:
            raise StreamError("it has stopped sending images")
        # An empty packet ends a recording. From a camera it is a damaged frame.
        if live and (not packet.size or packet.stream.index != track.index):
            continue
        damaged |= packet.is_corrupt
        if is_jpeg and turn == _Turn():  # a photo's own path decodes these, and scaled
            if packet.size:
                yield frame(partial(bytes, bytes(packet)), packet.size, packet)
            continue
        try:
            for decoded in packet.decode():
                # A stream is joined midway, and decodes to grey until its next key frame.
                if not (has_begun := has_begun or decoded.key_frame):
                    last_frame = monotonic()
                    continue
                turn = turn or _turn_of(decoded)
                if is_jpeg and turn == _Turn():
                    yield frame(partial(bytes, bytes(packet)), packet.size, packet)
                else:
                    convert = partial(upright_rgb, decoded, turn)
                    yield frame(convert, 2 * decoded.width * decoded.height, decoded)
        except av.InvalidDataError:  # one damaged packet is not the end
            damaged = True
    if not live and (damaged or reached < 0.9 * _stated_seconds(container, track) - 0.5):
        raise StreamError(f"it is cut short or damaged, and gave only {count} frames")


def _stated_seconds(container: Any, track: Any) -> float:
    if track.duration:
        return float(track.duration * track.time_base)
    # Beside other tracks, the sound may just be longer.
    if len(container.streams) > 1:
        return 0
    return ((container.duration or 0) - (container.start_time or 0)) / 1e6


def _turn_of(frame: Any) -> _Turn:
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
        return _Turn()
    xx, xy, _, yx, yy = struct.unpack_from("=5i", bytes(matrix))
    swapped = abs(xy) > abs(xx)
    across, down = (yx, xy) if swapped else (xx, yy)
    return _Turn(swapped, -1 if across < 0 else 1, -1 if down < 0 else 1)


def _upright_rgb(frame: Any, converter: Any, turn: _Turn, spec: InputSpec) -> Pixels:
    if frame.color_trc in (hdr.PQ, hdr.HLG):
        # Converting colours takes far longer than decoding, so spare pixels go first.
        needed = max(_SMALLEST_HDR_SIDE, *least_size(spec))
        factor = max(1, int(min(frame.width, frame.height) / needed))
        size = {"width": frame.width // factor, "height": frame.height // factor}
        deep = converter.reformat(frame, **size, format="rgb48le", interpolation="AREA", threads=1)
        pixels = hdr.to_srgb(deep.to_ndarray(), frame.color_trc)
    else:
        pixels = converter.reformat(frame, format="rgb24", threads=1).to_ndarray()
    return (pixels.swapaxes(0, 1) if turn.swapped else pixels)[:: turn.down, :: turn.across]
