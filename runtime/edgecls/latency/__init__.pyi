from .comparison import Comparison as Comparison
from .comparison import compare as compare
from .photos import read_photos as read_photos
from .timing import STAGES as STAGES
from .timing import Timing as Timing
from .timing import bench as bench
