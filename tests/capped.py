"""Reading damaged files in a process whose memory is capped, and whose crash is not the tests'."""

import resource
import warnings
from pathlib import Path

import numpy as np

import edgecls
from edgecls.preprocessing.resize import preprocess
from edgecls.preprocessing.spec import InputSpec

MEMORY = 1 << 30


def cap():
    warnings.simplefilter("ignore")
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))


def picture(path):
    return preprocess(path, InputSpec(12, 16, 3)).shape


def dataset(path):
    read = edgecls.read_dataset(path)
    edgecls.check(read)
    return [
        np.asarray(p).tobytes() if np.ndim(p) else Path(p).name
        for p in read.splits["train"].pictures
    ]


def model(path):
    return edgecls.load(path).predict(np.zeros((9, 9, 3), np.uint8)).label


def outcome(read, path):
    try:
        return read(path)
    except edgecls.EdgeclsError as error:
        return error
