"""What the searches of every task have in common: their record, and a budget that none meets."""

import json
from pathlib import Path
from typing import Any

from edgecls.errors import EdgeclsError
from edgecls.system.files import write_file
from edgecls_devices import Estimate, Speed


def save_search(folder: Path, speed: Speed, **findings: Any) -> None:
    record = {"device": speed.device, "method": speed.method, **findings}
    write_file(folder / "search.json", json.dumps(record, indent=1) + "\n")


def check_budget(nearest: object, time: Estimate, budget_ms: float | None, speed: Speed) -> None:
    if budget_ms is not None and time.ms > budget_ms:
        raise EdgeclsError(
            f"Nothing meets --budget-ms {budget_ms:g} on {speed.device}. The nearest is {nearest}, "
            f"at {time}. Raise the budget, or use smaller photos."
        )
