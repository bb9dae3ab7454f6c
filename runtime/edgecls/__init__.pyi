from . import cli as cli
from . import latency as latency
from . import preprocessing as preprocessing
from . import serving as serving
from . import streams as streams
from .datasets import read_dataset as read_dataset
from .datasets.quality.findings import check as check
from .errors import EdgeclsError as EdgeclsError
from .evaluation import evaluate as evaluate
from .latency import bench as bench
from .model import Model as Model
from .model import load as load
from .modelfile.manifest import Manifest as Manifest
from .preprocessing.unreadable import Unreadable as Unreadable
from .scene import Scene as Scene
from .scenefile import load_scene as load_scene
from .streams import watch as watch
from .tasks.autoencoder import Reconstruction as Reconstruction
from .tasks.classification import Prediction as Prediction
from .tasks.defects import Inspection as Inspection
from .tasks.scores.comparison import Comparison as Comparison

__version__: str
