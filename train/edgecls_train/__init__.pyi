from .labelling import label as label
from .run.folders import unused_run_folder as unused_run_folder
from .run.record import Run as Run
from .run.record import open_run as open_run
from .settings import Settings as Settings
from .training import train as train
