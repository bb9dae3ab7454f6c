"""Cameras, streams and videos: `sources` opens one, `stream` reads it, `watching` labels it."""

from edgecls.streams.frame import Frame
from edgecls.streams.sources import open_stream
from edgecls.streams.stream import Stream
from edgecls.streams.watching import Sighting, watch

__all__ = ["Frame", "Sighting", "Stream", "open_stream", "watch"]
