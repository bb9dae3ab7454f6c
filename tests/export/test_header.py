"""The functions and the text of `model.h`, compiled for this machine and run."""

import ctypes
import subprocess
from dataclasses import replace

import numpy as np
import pytest

from edgecls.modelfile.container import read_model_file
from edgecls.preprocessing import InputSpec, preprocess
from edgecls.preprocessing.spec import CENTER_RULE
from edgecls.tasks.classification import Classification
from edgecls_export.micro import header
from processes import program
from samples import COLOURS, disc

SOURCE = b"""
#include "model.h"
int prepare(const uint8_t *frame, int w, int h, int8_t *input) {
    return edgecls_prepare(frame, w, h, input);
}
const char *label(const int8_t *scores, const int8_t *unfamiliarity) {
    int best = edgecls_label(scores, unfamiliarity);
    return best < 0 ? NULL : edgecls_labels[best];
}
"""


@pytest.fixture
def compiled(model_file, tmp_path):
    def compile_with(**changes):
        file = read_model_file(model_file)
        file = replace(file, content=b"0", manifest=replace(file.manifest, **changes))
        (tmp_path / "model.h").write_text(header.header_for(file, arena=1000))
        flags = ["-std=c99", "-Wall", "-Wextra", "-Wconversion", "-Werror", "-shared", "-fPIC"]
        command = [program("gcc"), *flags, "-xc", "-", "-o", "model.so"]
        subprocess.run(command, input=SOURCE, cwd=tmp_path, check=True)
        library = ctypes.CDLL(tmp_path / "model.so")
        library.label.restype = ctypes.c_char_p
        return library

    return compile_with


@pytest.mark.parametrize(
    "spec",
    [
        InputSpec(24, 32, 3),
        InputSpec(200, 300, 1),
        *(
            InputSpec(20, 16, 3, rotate=turn, crop=(0.21, 0.1, 0.5, 0.7))
            for turn in (0, 90, 180, 270)
        ),
        InputSpec(24, 24, 3, CENTER_RULE),
    ],
    ids=repr,
)
def test_it_prepares_a_frame_as_the_runtime_does(spec, compiled):
    image = disc(COLOURS["red"], np.random.default_rng(0)).resize((160, 120))
    frame = np.atleast_3d(image.convert("RGB" if spec.channels == 3 else "L"))
    prepared = np.empty(spec.shape, np.int8)
    compiled(input=spec).prepare(frame.tobytes(), 160, 120, prepared.ctypes)
    gaps = np.abs(prepared.astype(int) + 128 - preprocess(frame, spec))
    assert (gaps.mean() < 1, gaps.max() <= 3) == (True, True)


def test_an_empty_frame_is_refused(compiled):
    prepare = compiled().prepare
    assert [prepare(b"abc", 0, 1, None), prepare(None, 1, 1, None)] == [0, 0]


def test_labels_stay_text(compiled):
    labels = ['"}; int x; /*', "a\\", "??/", "line\nbreak7", "猫 é %s", "*/"]
    library = compiled(task=Classification(labels))
    for scores, label in zip(np.eye(len(labels), dtype=np.int8), labels, strict=True):
        assert library.label(scores.tobytes(), None).decode() == label


def test_it_rejects_at_the_level_that_the_runtime_does(compiled, monkeypatch):
    monkeypatch.setattr(header, "output_levels", lambda _: {"unfamiliarity": (0.1, -100)})
    library = compiled(task=Classification(["a", "b"], unfamiliar_above=1.05))
    answers = [library.label(b"\0\1", np.int8(level).tobytes()) for level in (-90, -89)]
    assert answers == [b"b", None]
