"""`--normalize`: the first layer of every model, from pixels to what the network takes.

The built-in choices are NumPy functions too, and are traced exactly as a user's own is.
"""

import runpy
from pathlib import Path

import numpy as np

from edgecls.arrays import Floats, Pixels
from edgecls.errors import EdgeclsError, OptionError
from edgecls.preprocessing.normalizations import NORMALIZATIONS, Normalization
from edgecls_train.backend import keras, layers
from edgecls_train.normalization.trace import Trace, trace

LAYER_NAME = "normalize"


def find_normalization(choice: str) -> Normalization:
    """A built-in by name, or the user's own as `FILE.py:FUNCTION`."""
    if choice in NORMALIZATIONS:
        return NORMALIZATIONS[choice]
    file, _, name = choice.rpartition(":")
    if not file.lower().endswith(".py"):
        raise OptionError(
            f"Unknown normalisation {choice!r}. "
            f"Choose from: {', '.join(NORMALIZATIONS)}, or give FILE.py:FUNCTION."
        )
    if not Path(file).is_file():
        raise OptionError(f"--normalize names the file {file}, which does not exist.")
    try:
        names = runpy.run_path(file)
    except Exception as error:
        raise EdgeclsError(f"Running {file} failed: {type(error).__name__}: {error}") from error
    if not callable(names.get(name)):
        raise OptionError(f"{file} defines no function {name!r}.")
    return names[name]


def normalization_layer(function: Normalization, samples: Pixels, name: str) -> keras.Layer:
    """`function` as standard Keras operations, checked on `samples` and on flat frames."""
    flat = [np.full(samples.shape[1:], level) for level in (0, 128, 255)]
    pictures = np.concatenate([samples, flat]).astype(np.float32)
    try:
        with np.errstate(all="ignore"):
            traced = trace(function, pictures.shape[1:])
            expected = np.array([function(picture.copy()) for picture in pictures], np.float32)
        _check(traced, pictures, expected, len(samples))
    except EdgeclsError as error:
        raise EdgeclsError(f"--normalize {name}: {error}") from error
    except Exception as error:
        raise EdgeclsError(
            f"--normalize {name} failed on a float32 image of shape {pictures.shape[1:]}: "
            f"{type(error).__name__}: {error}"
        ) from error
    return _as_rescaling(traced) or keras.Model(traced.input, traced.output, name=LAYER_NAME)


def _check(traced: Trace, pictures: Floats, expected: Floats, real: int) -> None:
    if expected.shape != pictures.shape:
        raise EdgeclsError(
            f"it turns shape {pictures.shape[1:]} into {expected.shape[1:]}, and must keep it. "
            "Use --size and --channels to change the shape."
        )
    actual, defined = traced.run(pictures)
    expected = np.where(defined, expected, 0)
    tolerance = 1e-3 * np.abs(np.nan_to_num(expected[:real])).max() + 1e-6
    wrong = ~(np.abs(actual - expected) <= tolerance)
    # Rounding may put the odd pixel on the other side of a threshold.
    if wrong.mean() > 1e-3 or not np.isfinite(actual).all():
        raise EdgeclsError(
            f"its graph differs from the function by up to {np.abs(actual - expected).max():.3g}. "
            "It must not be random, overflow, or change an array through a slice's name."
        )


def _as_rescaling(traced: Trace) -> keras.Layer | None:
    """One scale and offset a channel, if that is all the function does: export folds it away."""
    if not traced.pointwise:
        return None
    channels = traced.input.shape[-1]
    ramp = np.empty((256, 1, 1, channels), np.float32)
    ramp[:] = np.arange(256).reshape(-1, 1, 1, 1)
    corner = [
        traced.run(np.broadcast_to(r, traced.input.shape[1:])[None])[0][0, 0, 0] for r in ramp
    ]
    values = np.array(corner, np.float64)
    scale, offset = (values[255] - values[0]) / 255, values[0]
    if np.abs(ramp[:, 0, 0] * scale + offset - values).max() > 1e-6 * np.abs(values).max():
        return None
    return layers.Rescaling(scale.tolist(), offset.tolist(), name=LAYER_NAME)
