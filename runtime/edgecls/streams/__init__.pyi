from .frame import Frame as Frame
from .sightings import Sighting as Sighting
from .sightings import watch as watch
from .sources import open_stream as open_stream
from .stream import Stream as Stream
