"""`model.h`: a microcontroller's file, and all that a program must know of it, as C."""

import math
import re
from collections.abc import Mapping
from typing import Any

import jinja2

from edgecls.modelfile.container import ModelFile
from edgecls.preprocessing.spec import CENTER_RULE, WHOLE
from edgecls.tasks.classification import UNFAMILIARITY, Classification
from edgecls_export.targets.micro import output_levels

FIRST_LINE = "/* Written by `edgecls export --format micro`."
_BYTES_A_LINE = 24

_templates = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__, "."),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    keep_trailing_newline=True,
)


def header_for(file: ModelFile, arena: int) -> str:
    manifest, content = file.manifest, file.content
    assert manifest and isinstance(manifest.task, Classification)
    limit = None
    if (above := manifest.task.unfamiliar_above) is not None:
        scale, zero_point = output_levels(content)[UNFAMILIARITY]
        limit = math.floor(above / scale) + zero_point
    lines = (content[at : at + _BYTES_A_LINE] for at in range(0, len(content), _BYTES_A_LINE))
    return _templates.get_template("model.h.jinja").render(
        first_line=FIRST_LINE,
        identity=identity_line(manifest.provenance),
        input=manifest.input,
        crop=[float(each) for each in manifest.input.crop or WHOLE],
        centered=manifest.input.resize == CENTER_RULE,
        labels=[*map(_literal, manifest.task.labels)],
        limit=limit,
        arena=arena,
        operations=[*map(_method, sorted(manifest.operations))],
        size=len(content),
        lines=(",".join(map(str, line)) for line in lines),
    )


def identity_line(provenance: Mapping[str, Any]) -> str:
    """It tells whose header this is, where the model file has been taken away."""
    return f"/* Model {_literal(str(provenance.get('run') or provenance.get('digest')))} */"


def _literal(text: str) -> str:
    """Its UTF-8 bytes. Octal escapes end after three digits, whatever follows them."""
    content = text.encode(errors="surrogateescape")
    return re.sub(rb"[^\w .,()+-]", lambda byte: b"\\%03o" % byte[0][0], content).decode()


def _method(operation: str) -> str:
    """That of `MicroMutableOpResolver`, such as AddConv2D for CONV_2D."""
    return "Add" + operation.title().replace("_", "")
