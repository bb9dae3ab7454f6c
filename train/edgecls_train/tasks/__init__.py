"""How each task is trained and proved. Each is a module here and a row in `TRAININGS`."""

from edgecls.tasks import Task
from edgecls_train.tasks.answers import Answers
from edgecls_train.tasks.autoencoder import AutoencoderTraining
from edgecls_train.tasks.classification import ClassifierTraining
from edgecls_train.tasks.defects import DefectTraining
from edgecls_train.tasks.training import Training

__all__ = ["TRAININGS", "Answers", "Training", "training_for"]

# By the name of the runtime's task.
TRAININGS: dict[str, type[Training]] = {
    "classification": ClassifierTraining,
    "autoencoder": AutoencoderTraining,
    "anomaly": DefectTraining,
}


def training_for(task: Task) -> Training:
    return TRAININGS[task.name](task)
