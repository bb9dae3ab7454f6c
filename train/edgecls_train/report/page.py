"""`report.html`: one page about a run, with nothing beside it. Export completes it."""

import base64
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jinja2 import Environment, PackageLoader

from edgecls.datasets.archives import as_user_knows
from edgecls.datasets.quality.findings import Findings
from edgecls.preprocessing.decode import encode
from edgecls.system.files import write_file
from edgecls.tasks.classification import ClassifierScores
from edgecls_train.data.problem import Fitted
from edgecls_train.fit.loop import outputs_of
from edgecls_train.report import plots
from edgecls_train.run.record import Run
from edgecls_train.tasks.answers import Answers

REPORT = "report.html"

_THUMBNAILS = 18
_SURELY_ANOTHER_CLASS = 0.8
_EXPORTS = re.compile(r'<section id="exports">.*?</section>', re.DOTALL)
_templates = Environment(
    loader=PackageLoader("edgecls_train", "report"), autoescape=True, trim_blocks=True
)


class _Thumbnail(NamedTuple):
    address: str
    caption: str
    name: str


def write_report(
    run: Run, fitted: Fitted, answers: Mapping[str, Answers], own: Answers, findings: Findings
) -> None:
    """Report on the last split in `answers`. `own` has answers for the training pictures."""
    split, shown = list(answers.items())[-1]
    scores = shown.scores
    if fitted.history:
        plots.plot_curves(fitted.history, run.folder / "curves.png")
    if isinstance(scores, ClassifierScores):
        plots.plot_confusion(scores, split, run.folder / "confusion.png")
        worst, suspects = _mistakes(shown, 0), _mistakes(own, _SURELY_ANOTHER_CLASS)
    else:
        first = shown.examples[:10]
        path = run.folder / "reconstructions.png"
        plots.plot_reconstructions(first.pixels(), outputs_of(fitted.model, first), path)
        worst, suspects = _oddest(shown), _oddest(own)
    search = run.folder / "search.json"
    page = _templates.get_template(REPORT).render(
        run=run,
        split=split,
        scores=scores,
        plots={p.stem: _address(p.read_bytes(), "png") for p in run.folder.glob("*.png")},
        search=json.loads(search.read_bytes()) if search.exists() else None,
        worst=list(worst),
        suspects=list(suspects),
        findings=findings,
    )
    write_file(run.folder / REPORT, page.encode(errors="replace"))


def add_exports(folder: Path, header: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    """Put this table in the run's report, if it has one."""
    if (path := folder / REPORT).exists():
        table = _templates.get_template("exports.html").render(header=header, rows=rows)
        write_file(path, _EXPORTS.sub(lambda _: table, path.read_text("utf-8"), count=1))


def _mistakes(answers: Answers, least_score: float) -> Iterator[_Thumbnail]:
    labels, truth = answers.labels, answers.examples.targets
    called, scores = answers.values.argmax(axis=1), answers.values.max(axis=1)
    wrong = np.flatnonzero((called != truth) & (scores >= least_score))
    for at in wrong[np.argsort(-scores[wrong])][:_THUMBNAILS]:
        caption = f"{labels[truth[at]]}, called {labels[called[at]]} ({scores[at]:.0%})"
        yield _thumbnail(answers, at, caption)


def _oddest(answers: Answers) -> Iterator[_Thumbnail]:
    scores = answers.values[:, 1]
    for at in np.argsort(-scores)[:_THUMBNAILS]:
        yield _thumbnail(answers, at, f"anomaly score {scores[at]:.3g}")


def _thumbnail(answers: Answers, position: int, caption: str) -> _Thumbnail:
    """The picture as the model saw it."""
    one = answers.examples[position : position + 1]
    (source,) = one.originals()
    name = "/".join(Path(as_user_knows(source)).parts[-2:]) if isinstance(source, Path) else ""
    return _Thumbnail(_address(encode(one.pixels()[0], "JPEG"), "jpeg"), caption, name)


def _address(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
