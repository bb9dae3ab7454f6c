"""`report.html`: one page about a run, with nothing beside it. Export completes it."""

import base64
import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader

from edgecls.datasets.quality.findings import Findings
from edgecls.display.numbers import expected_accuracy, file_size, metric
from edgecls.errors import ModelError
from edgecls.modelfile.container import read_model_file
from edgecls.modelfile.manifest import is_supported
from edgecls.modelfile.targets import VARIANTS
from edgecls.preprocessing.decode import encode
from edgecls.system.files import write_file
from edgecls_train.fit.fitted import Fitted
from edgecls_train.report import plots
from edgecls_train.run.record import Run
from edgecls_train.tasks.answers import Answers
from edgecls_train.tasks.training import Gallery

REPORT = "report.html"

_SHOWN = 18
_EXPORTS = re.compile(r'<section id="exports">.*?</section>', re.DOTALL)
_templates = Environment(
    loader=PackageLoader("edgecls_train", "."), autoescape=True, trim_blocks=True
)
_templates.filters["percent"] = lambda value: "–" if value is None else f"{value:.1%}"
_templates.filters["jpeg"] = lambda content: _address(content, "jpeg")


class _Thumbnail(NamedTuple):
    address: str
    caption: str
    name: str


def write_report(
    run: Run,
    fitted: Fitted,
    answers: Mapping[str, Answers],
    own: Answers,
    findings: Findings,
    extras: Mapping[str, Any],
) -> None:
    """Report on the last split in `answers`. `own` has answers for the training pictures."""
    split, shown = list(answers.items())[-1]
    training = shown.training
    if fitted.history:
        plots.plot_curves(fitted.history, run.folder / "curves.png")
    training.plot(fitted, shown, split, run.folder)
    galleries = [
        (each, [_thumbnail(each, at) for at in each.positions[:_SHOWN]])
        for each in training.galleries(shown, split, own, fitted)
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
        fitted=fitted,
        expected=expected_accuracy(run.metrics),
        supported=is_supported(split, run.warnings),
        **extras,
    )
    write_file(run.folder / REPORT, page.encode(errors="replace"))


def add_exports(run: Run, folder: Path, failures: Sequence[str]) -> None:
    """List in the run's report, if it has one, its files in its export folder and in this one."""
    if (path := run.folder / REPORT).exists():
        folders = {each.resolve(): each for each in (folder, run.folder / "export")}.values()
        files = [row for each in folders for row in _exported(run, each)]
        table = _templates.get_template("report/exports.html").render(
            files=files, failures=failures
        )
        write_file(path, _EXPORTS.sub(lambda _: table, path.read_text("utf-8"), count=1))


def _exported(run: Run, folder: Path) -> Iterator[dict[str, str]]:
    for name in VARIANTS:
        with suppress(ModelError, OSError):
            file = read_model_file(folder / name)
            if not (manifest := file.manifest) or manifest.provenance != run.provenance:
                continue
            figures = {
                name: metric(name, value)
                for name, value in manifest.metrics.items()
                if not name.startswith(("keras", "expected")) and is_supported(name, run.warnings)
            }
            limits = {
                name: f"{value:.3g}"
                for name, value in asdict(manifest.task).items()
                if type(value) is float and not name.startswith("pass_on")
            }
            yield (
                {"file": f"{folder.name}/{name}", "size": file_size(len(file.content))}
                | figures
                | limits
            )


def _thumbnail(gallery: Gallery, position: int) -> _Thumbnail:
    """The picture as the model saw it."""
    one, caption = gallery.answers.examples[position : position + 1], gallery.caption(position)
    (source,) = one.originals()
    name = "/".join(Path(source).parts[-2:]) if isinstance(source, os.PathLike) else ""
    return _Thumbnail(
        _address(encode(gallery.drawn(one.pixels()[0], position), "JPEG"), "jpeg"), caption, name
    )


def _address(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
