"""Turning a NumPy function of one picture into Keras operations on a batch.

The function is called once with a `Traced` stand-in, which NumPy hands each call back to.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NoReturn

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.lib.mixins import NDArrayOperatorsMixin

from edgecls.arrays import Floats
from edgecls.errors import EdgeclsError
from edgecls_train.backend import keras, ops, tf
from edgecls_train.normalization import operations as operations
from edgecls_train.normalization.operations import Value


@dataclass(frozen=True)
class Trace:
    input: keras.KerasTensor
    result: Value

    @cached_property
    def output(self) -> keras.KerasTensor:
        tensor, defined = self.result.tensor, self.result.defined
        return ops.multiply(tensor, 1.0 if defined is None else defined)

    @property
    def pointwise(self) -> bool:
        """Whether each output depends only on the same pixel's same channel, wherever it is."""
        return self.result.pointwise

    def run(self, pictures: Floats) -> tuple[Floats, Any]:
        """The output, and a mask that is False where the function had no defined value."""
        output, *defined = (each.numpy() for each in self._compiled(pictures))
        return output, defined[0] > 0 if defined else True

    @cached_property
    def _compiled(self) -> Callable[[Floats], list[tf.Tensor]]:
        outputs = [each for each in (self.output, self.result.defined) if each is not None]
        return tf.function(lambda x: keras.tree.flatten(keras.Function(self.input, outputs)(x)))


def trace(function: Callable[[Any], Any], shape: tuple[int, ...]) -> Trace:
    pictures = keras.Input(shape, name="pixels")
    with _conversions_intercepted(function):
        result = function(Traced(Value(pictures)))
    if not isinstance(result, Traced):
        raise EdgeclsError(f"it must return the changed image, not {type(result).__name__}.")
    return Trace(pictures, result.value)


def _refuse(call: str) -> NoReturn:
    raise EdgeclsError(
        f"{call} cannot be traced into the model. These can: arithmetic, comparisons, slices, "
        f"astype, {', '.join(sorted({*_FUNCTIONS, 'abs', 'exp', 'log', 'power', 'sqrt'}))}."
    )


def _unwrapped(operand: Any) -> Value:
    return operand.value if isinstance(operand, Traced) else Value.constant(operand)


class Traced(NDArrayOperatorsMixin):
    """Stands in for a float32 array. Its tensor has a batch axis that the function never sees."""

    dtype = np.dtype(np.float32)

    def __init__(self, value: Value) -> None:
        self.value = value

    @property
    def shape(self) -> tuple[int, ...]:
        return self.value.shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return int(np.prod(self.shape))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        (out,) = options.pop("out", (None,))
        where = options.pop("where", True)
        if method != "__call__" or ufunc.__name__ not in operations.UFUNCS:
            _refuse(f"numpy.{ufunc.__name__}" + f".{method}".removesuffix(".__call__"))
        value = operations.UFUNCS[ufunc.__name__](*map(_unwrapped, inputs))
        if where is not True:
            value = operations.where(
                _unwrapped(where), value, _unwrapped(0 if out is None else out)
            )
        return _stored(value, out)

    def __array_function__(self, function: Any, _: object, args: Any, options: Any) -> Any:
        if function.__name__ not in _FUNCTIONS:
            _refuse(f"{function.__module__}.{function.__name__}")
        return _FUNCTIONS[function.__name__](*args, **options)

    def __getattr__(self, name: str) -> Any:
        if name in _FUNCTIONS:
            return partial(_FUNCTIONS[name], self)
        if name.startswith("_"):
            raise AttributeError(name)
        return _refuse(f".{name}")

    def __getitem__(self, index: Any) -> "Traced":
        return Traced(operations.sliced(self.value, _basic_index(index)))

    def __setitem__(self, index: Any, replacement: Any) -> None:
        new = _unwrapped(replacement)
        if isinstance(index, Traced):
            mask = index[(..., *[None] * (self.ndim - index.ndim))].value
        else:
            parts = _basic_index(index)
            chosen = np.zeros(self.shape, bool)
            chosen[parts] = True
            mask, new = Value.constant(chosen), operations.unsliced(new, self.shape, parts)
        self.value = operations.where(mask, new, self.value)

    def __bool__(self) -> NoReturn:
        _refuse("A choice made by `if`, `min()` or `max()` (use numpy.where or numpy.maximum)")

    def __float__(self) -> NoReturn:
        _refuse("float(), or a function from `math`,")

    def __array__(self, *_: object, **__: object) -> NoReturn:
        frame = sys._getframe(1)
        _refuse(f"The call on line {frame.f_lineno} of {frame.f_code.co_filename}")


def _basic_index(index: Any) -> tuple[Any, ...]:
    parts = index if isinstance(index, tuple) else (index,)
    if not all(part is None or part is ... or isinstance(part, int | slice) for part in parts):
        _refuse("Indexing with a list or a mask")
    return parts


def _stored(value: Value, out: Any) -> Traced:
    if not isinstance(out, Traced):
        return Traced(value)
    out.value = value
    return out


def _reduction(name: str) -> Callable[..., Traced]:
    def reduce(
        a: Traced, axis: Any = None, dtype: object = None, keepdims: bool = False, **options: Any
    ) -> Traced:
        axes = normalize_axis_tuple(range(a.ndim) if axis is None else axis, a.ndim)
        return Traced(operations.reduce(name, a.value, axes, keepdims, **options))

    return reduce


def _astype(a: Any, dtype: Any = None, **_: object) -> Any:
    kind = np.dtype(dtype).kind
    if kind == "b":
        return a != 0
    return np.trunc(a) if kind in "iu" else Traced(a.value)


def _clip(a: Any, a_min: Any = None, a_max: Any = None, out: Any = None, **bounds: Any) -> Traced:
    low, high = bounds.get("min", a_min), bounds.get("max", a_max)
    a = a if low is None else np.maximum(a, low)
    a = a if high is None else np.minimum(a, high)
    return _stored(_unwrapped(a), out)


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: _reduction(name) for name in ("min", "max", "mean", "sum", "std", "var", "ptp")},
    "amin": _reduction("min"),
    "amax": _reduction("max"),
    "astype": _astype,
    "clip": _clip,
    "copy": _astype,
    "nan_to_num": lambda a: Traced(operations.with_zeros(a.value)),
    "ones_like": lambda a, dtype=None: _FUNCTIONS["zeros_like"](a) + 1,
    "round": lambda a, decimals=0: np.rint(a * 10.0**decimals) / 10.0**decimals,
    "where": lambda *operands: Traced(operations.where(*map(_unwrapped, operands))),
    "zeros_like": lambda a, dtype=None: Traced(operations.with_zeros(a.value)) * 0,
}


class _NumPy:
    """NumPy, except for the conversions that it never hands back to an array-like."""

    def __getattr__(self, name: str) -> Any:
        return getattr(np, name)

    def array(self, a: Any, dtype: Any = None, **options: Any) -> Any:
        return _astype(a, dtype) if isinstance(a, Traced) else np.array(a, dtype, **options)

    asarray = array


@contextmanager
def _conversions_intercepted(function: Callable[..., Any]) -> Iterator[None]:
    names = getattr(function, "__globals__", {})
    aliases = [name for name, value in names.items() if value is np]
    names.update(dict.fromkeys(aliases, _NumPy()))
    try:
        yield
    finally:
        names.update(dict.fromkeys(aliases, np))
