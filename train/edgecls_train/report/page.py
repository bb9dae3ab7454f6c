"""`report.html`: one page about a run, with nothing beside it. Export completes it."""

import base64
import json
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader

from edgecls.datasets.quality.findings import Findings
from edgecls.preprocessing.decode import encode
from edgecls.system.files import write_file
from edgecls_train.data.problem import Fitted
from edgecls_train.report import plots
from edgecls_train.run.record import Run
from edgecls_train.tasks.answers import Answers

REPORT = "report.html"

_SHOWN = 18
_EXPORTS = re.compile(r'<section id="exports">.*?</section>', re.DOTALL)
_templates = Environment(
    loader=PackageLoader("edgecls_train", "."), autoescape=True, trim_blocks=True
)
_templates.filters["percent"] = lambda value: "–" if value is None else f"{value:.1%}"


class _Thumbnail(NamedTuple):
    address: str
    caption: str
    name: str


def write_report(
    run: Run, fitted: Fitted, answers: Mapping[str, Answers], own: Answers, findings: Findings
) -> None:
    """Report on the last split in `answers`. `own` has answers for the training pictures."""
    split, shown = list(answers.items())[-1]
    training = shown.training
    if fitted.history:
        plots.plot_curves(fitted.history, run.folder / "curves.png")
    training.plot(fitted.model, shown, split, run.folder)
    galleries = [
        (each, [_thumbnail(each.answers, at, each.caption(at)) for at in each.positions[:_SHOWN]])
        for each in training.galleries(shown, split, own)
    ]
    search = run.folder / "search.json"
    page = _templates.get_template(f"report/{REPORT}").render(
        run=run,
        split=split,
        scores=shown.scores,
        plots={p.stem: _address(p.read_bytes(), "png") for p in run.folder.glob("*.png")},
        search=json.loads(search.read_bytes()) if search.exists() else None,
        galleries=galleries,
        findings=findings,
    )
    write_file(run.folder / REPORT, page.encode(errors="replace"))


def add_exports(folder: Path, header: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    """Put this table in the run's report, if it has one."""
    if (path := folder / REPORT).exists():
        table = _templates.get_template("report/exports.html").render(header=header, rows=rows)
        write_file(path, _EXPORTS.sub(lambda _: table, path.read_text("utf-8"), count=1))


def _thumbnail(answers: Answers, position: int, caption: str) -> _Thumbnail:
    """The picture as the model saw it."""
    one = answers.examples[position : position + 1]
    (source,) = one.originals()
    name = "/".join(Path(source).parts[-2:]) if isinstance(source, os.PathLike) else ""
    return _Thumbnail(_address(encode(one.pixels()[0], "JPEG"), "jpeg"), caption, name)


def _address(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
