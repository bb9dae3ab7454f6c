"""CSV on stdout."""

import csv
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from edgecls.display.printing import spreadsheet_text
from edgecls.outputs import Send, Setting
from edgecls.streams.sighting import Sighting


@contextmanager
def open_csv(setting: Setting) -> Iterator[Send]:
    top, scene = setting.options.labels_listed, setting.scene()
    answers = [name for region in scene.regions for name in region.model.task.columns(top)]
    if not scene.lone:
        answers = ["region", *answers, "reason"]
    columns = ["input", *dict.fromkeys(answers), "error"]
    if setting.from_stream:
        columns += ["frame", "seconds"]
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(columns)

    def send(seen: Sighting) -> None:
        cells = seen.to_json() if seen.result.error else seen.origin | seen.result.cells(top)
        writer.writerow(spreadsheet_text(cells.get(column)) for column in columns)
        sys.stdout.flush()

    yield send
