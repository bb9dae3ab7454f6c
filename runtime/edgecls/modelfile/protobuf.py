"""The little of Protocol Buffers that an ONNX file needs: fields that hold bytes."""

from collections.abc import Iterator

_NUMBER, _BYTES = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}


def field_opening(number: int, size: int) -> bytes:
    return _varint(number << 3 | _BYTES) + _varint(size)


def field(number: int, content: bytes) -> bytes:
    return field_opening(number, len(content)) + content


def fields(message: memoryview, number: int) -> Iterator[memoryview]:
    """The content of each field with that number."""
    at = 0
    while at < len(message):
        tag, at = _read_varint(message, at)
        if tag & 7 in _FIXED_SIZES:
            at += _FIXED_SIZES[tag & 7]
            continue
        value, at = _read_varint(message, at)
        if tag & 7 != _NUMBER:
            if tag >> 3 == number:
                yield message[at : at + value]
            at += value


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def _read_varint(message: memoryview, at: int) -> tuple[int, int]:
    if message[at] < 128:
        return message[at], at + 1
    rest, end = _read_varint(message, at + 1)
    return message[at] & 127 | rest << 7, end
