"""Edge Impulse's export: `training/` and `testing/`, each with its labels in `info.labels`."""

import json
from pathlib import Path

from edgecls.datasets.dataset import Dataset, split_named_in
from edgecls.datasets.folders import entries, wrapped_folder
from edgecls.datasets.tables.reader import Entry, dataset_of
from edgecls.errors import DataError
from edgecls.system.text import read_text

_LIST = "info.labels"


def read_edge_impulse(folder: Path) -> Dataset | None:
    """The list at the top, if there is one, has what those below it have."""
    if not folder.is_dir():
        return None
    files, folders = entries(folder)
    for places in [folder], folders:
        if lists := [each / _LIST for each in places if (each / _LIST).is_file()]:
            found = [entry for path in lists for entry in _entries(path)]
            labelled = [entry for entry in found if entry.label]
            return dataset_of(labelled or found) if found else None
    inner = None if files else wrapped_folder(folder)
    return read_edge_impulse(inner) if inner else None


def _entries(path: Path) -> list[Entry]:
    try:
        files = json.loads(read_text(path))["files"]
        if any(each.get("boundingBoxes") for each in files):
            raise DataError(
                f"{path} has boxes, for object detection. edgecls needs one label for each image."
            )
        return [
            Entry(
                path.parent / each["path"],
                str(each["label"]["label"]) if each["label"]["type"] == "label" else "",
                split_named_in(each["category"]) or "train",
            )
            for each in files
        ]
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise DataError(f"{path} is damaged. Export the data again.") from error
