"""NumPy's operations as Keras operations that never make an infinity or a NaN.

Engines disagree about those, so an operation with no defined value, such as a division by zero,
computes something harmless and records where. The trace multiplies by that record at its end.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from edgecls_train.backend import ops


@dataclass(frozen=True)
class Value:
    """A float32 tensor or constant with a batch axis in front. Truth is 1 and falsehood 0."""

    tensor: Any
    defined: Any = None  # 0 where the value is undefined, 1 elsewhere; None if it never is
    pointwise: bool = True

    @classmethod
    def constant(cls, constant: Any) -> "Value":
        array = np.asarray(constant, np.float32)[None]
        for axis in range(1, array.ndim):  # store a mask of one channel as 3 numbers
            first = array.take([0], axis)
            array = first if (array == first).all() else array
        return cls(array, pointwise=array.size == array.shape[-1])

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.tensor.shape[1:])

    @property
    def is_constant(self) -> bool:
        return isinstance(self.tensor, np.ndarray)

    def map(self, function: Callable[[Any], Any]) -> "Value":
        """Rearrange the tensor and its record alike."""
        defined = None if self.defined is None else function(self._full_record())
        return Value(function(self.tensor), defined, pointwise=False)

    def _full_record(self) -> Any:
        return ops.add(ops.multiply(self.tensor, 0.0), self.defined)


def _aligned(*values: Value) -> list[Value]:
    """Give all the same rank, as NumPy's broadcasting does, but behind the batch axis."""
    rank = max(len(value.shape) for value in values)

    def widen(tensor: Any) -> Any:
        if tensor is None or len(tensor.shape) > rank:
            return tensor
        shape = (-1, *[1] * (rank + 1 - len(tensor.shape)), *tensor.shape[1:])
        return (
            tensor.reshape(shape) if isinstance(tensor, np.ndarray) else ops.reshape(tensor, shape)
        )

    return [Value(widen(v.tensor), widen(v.defined), v.pointwise) for v in values]


def _all_of(*records: Any) -> Any:
    result = None
    for record in records:
        if record is not None:
            result = record if result is None else ops.multiply(result, record)
    return result


def _truth(condition: Any) -> Any:
    return ops.cast(condition, "float32")


def _elementwise(function: Callable[..., Any]) -> Callable[..., Value]:
    def apply(*operands: Value) -> Value:
        values = _aligned(*operands)
        return Value(
            function(*(value.tensor for value in values)),
            _all_of(*(value.defined for value in values)),
            all(value.pointwise for value in values),
        )

    return apply


def _comparison(compare: Callable[..., Any]) -> Callable[..., Value]:
    return _elementwise(lambda a, b: _truth(compare(a, b)))


def _restricted(value: Value, allowed: Callable[[Any, float], Any]) -> Value:
    """`value`, with 1 put in and marked undefined wherever `allowed(value, 0)` does not hold."""
    if value.is_constant:
        inside = np.asarray(allowed(value.tensor, 0.0))
        if not inside.all():
            raise ZeroDivisionError("a constant makes it undefined for every image")
        return value
    inside = allowed(value.tensor, 0.0)
    safe = ops.where(inside, value.tensor, 1.0)
    return Value(safe, _all_of(value.defined, _truth(inside)), value.pointwise)


_add, _subtract, _multiply = map(_elementwise, (ops.add, ops.subtract, ops.multiply))
_floor = _elementwise(ops.floor)


def _divide(a: Value, b: Value) -> Value:
    return _elementwise(ops.divide)(a, _restricted(b, ops.not_equal))


def _log(a: Value, base: float = math.e) -> Value:
    natural = _elementwise(ops.log)(_restricted(a, ops.greater))
    return _multiply(natural, Value.constant(1 / math.log(base)))


def _sqrt(a: Value) -> Value:
    return _elementwise(ops.sqrt)(_restricted(a, ops.greater_equal))


def _power(a: Value, b: Value) -> Value:
    whole = b.is_constant and (b.tensor % 1 == 0).all()
    if not whole:
        a = _restricted(a, ops.greater_equal)
    if b.is_constant and (b.tensor < 0).any():
        a = _restricted(a, ops.not_equal)
    return _elementwise(ops.power)(a, b)


def where(condition: Value, a: Value, b: Value) -> Value:
    condition, a, b = _aligned(condition, a, b)
    chosen = (np if condition.is_constant else ops).not_equal(condition.tensor, 0.0)
    defined = None
    if a.defined is not None or b.defined is not None:
        defined = ops.where(chosen, *(1.0 if v.defined is None else v.defined for v in (a, b)))
    pointwise = condition.pointwise and a.pointwise and b.pointwise
    tensor = ops.where(chosen, a.tensor, b.tensor)
    return Value(tensor, _all_of(condition.defined, defined), pointwise)


def with_zeros(a: Value) -> Value:
    """Make the undefined places 0, and defined."""
    return Value(_all_of(a.tensor, a.defined), None, a.pointwise)


def sliced(a: Value, index: tuple[Any, ...]) -> Value:
    return a.map(lambda tensor: tensor[(slice(None), *index)])


def unsliced(part: Value, shape: tuple[int, ...], index: tuple[Any, ...]) -> Value:
    """`part`, a replacement for `array[index]`, with the axes back that integers took away."""
    if ... in index:
        at = index.index(...)
        index = (*index[:at], *[slice(None)] * (len(shape) + 1 - len(index)), *index[at + 1 :])
    index = (*index, *[slice(None)] * (len(shape) - len(index)))
    restore = tuple(None if isinstance(each, int) else slice(None) for each in index)
    return sliced(part, restore) if len(part.shape) == restore.count(slice(None)) else part


def reduce(name: str, a: Value, axes: tuple[int, ...], keepdims: bool, ddof: int = 0) -> Value:
    if not axes:
        return a
    over = [axis + 1 for axis in axes]
    count = math.prod(a.shape[axis] for axis in axes)
    x = a.tensor
    low, high = ops.min(x, over, True), ops.max(x, over, True)
    # Measured from the minimum, a flat picture's mean is exact, and its deviation exactly 0.
    mean = ops.add(low, ops.mean(ops.subtract(x, low), over, True))
    squares = ops.mean(ops.square(ops.subtract(x, mean)), over, True)
    variance = ops.multiply(squares, count / max(1, count - ddof))
    tensor = {
        "min": low,
        "max": high,
        "ptp": ops.subtract(high, low),
        "mean": mean,
        "sum": ops.multiply(mean, float(count)),
        "var": variance,
        "std": ops.sqrt(variance),
    }[name]
    defined = a.map(lambda record: ops.min(record, over, True)).defined
    result = replace(a, tensor=tensor, defined=defined, pointwise=False)
    kept = [side for axis, side in enumerate(a.shape) if axis not in axes]
    return result if keepdims else result.map(lambda each: ops.reshape(each, (-1, *kept)))


_ONE = Value.constant(1)
UFUNCS: dict[str, Callable[..., Value]] = {
    "add": _add,
    "subtract": _subtract,
    "multiply": _multiply,
    "divide": _divide,
    "floor_divide": lambda a, b: _floor(_divide(a, b)),
    "remainder": lambda a, b: _subtract(a, _multiply(b, _floor(_divide(a, b)))),
    "reciprocal": lambda a: _divide(_ONE, a),
    "positive": lambda a: a,
    "power": _power,
    "sqrt": _sqrt,
    "log": _log,
    "log2": lambda a: _log(a, 2),
    "log10": lambda a: _log(a, 10),
    "log1p": lambda a: _log(_add(a, _ONE)),
    "expm1": lambda a: _subtract(_elementwise(ops.exp)(a), _ONE),
    "floor": _floor,
    "rint": _elementwise(ops.round),
    "trunc": _elementwise(lambda x: ops.where(ops.less(x, 0.0), ops.ceil(x), ops.floor(x))),
    **{
        name: _elementwise(getattr(ops, name))
        for name in ("absolute", "ceil", "exp", "maximum", "minimum", "negative", "square", "tanh")
    },
    **{
        name: _comparison(getattr(ops, name))
        for name in ("equal", "not_equal", "greater", "greater_equal", "less", "less_equal")
    },
    **dict.fromkeys(("logical_and", "bitwise_and"), _multiply),
    **dict.fromkeys(("logical_or", "bitwise_or"), _elementwise(ops.maximum)),
    **dict.fromkeys(("logical_not", "invert"), lambda a: _subtract(_ONE, a)),
}
