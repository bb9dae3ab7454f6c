from .frame import Frame as Frame
from .sighting import Sighting as Sighting
from .sources import open_stream as open_stream
from .stream import Stream as Stream
from .watcher import watch as watch
