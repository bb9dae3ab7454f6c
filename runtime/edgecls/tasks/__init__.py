"""What a model does. Each task is a module here and a row in `TASKS`."""

from dataclasses import asdict
from typing import Any

from edgecls.system.records import RecordError, build
from edgecls.tasks.autoencoder import Autoencoder, Reconstruction
from edgecls.tasks.classification import Classification, Prediction
from edgecls.tasks.defects import DefectDetection, Inspection
from edgecls.tasks.task import Task

__all__ = ["TASKS", "Result", "Task", "stored_task", "take_task"]

TASKS: dict[str, type[Task]] = {
    task.name: task for task in (Classification, Autoencoder, DefectDetection)
}
Result = Prediction | Reconstruction | Inspection


def stored_task(task: Task) -> dict[str, Any]:
    """Its part of a manifest or a run's record: its name, its labels, and a section of its own."""
    section = asdict(task)
    return {"task": task.name, "labels": section.pop("labels"), task.name: section}


def take_task(stored: dict[str, Any]) -> Task:
    """Remove from `stored` what `stored_task` put there."""
    name = stored.pop("task", None)
    if not isinstance(name, str) or name not in TASKS:
        raise RecordError(f"has the task {name!r}, and this edgecls knows {', '.join(TASKS)}")
    for key in {"labels", name} - stored.keys():
        raise RecordError(f"lacks the field {key!r}")
    if not isinstance(section := stored.pop(name), dict):
        raise RecordError(f"has {name!r} of the wrong type")
    return build(TASKS[name], section | {"labels": stored.pop("labels")})
