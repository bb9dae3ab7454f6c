"""The manifest and checksum inside a `.tflite` or `.onnx` file.

Both formats keep the same JSON record in their own metadata, under the name `edgecls`. It opens
with fixed bytes, so the runtime finds it with no parser for either format, and it can refuse a
damaged file before an engine touches it.
"""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

from edgecls.errors import ModelError
from edgecls.manifest import Manifest

METADATA_KEY = "edgecls"
_OPENING = b'{"edgecls_sha256": "'
_BLANK_DIGEST = b"0" * 64
_MAX_RECORD_BYTES = 16 << 20
_MAX_FILE_BYTES = 2 << 30  # neither format can be larger


@dataclass(frozen=True)
class ModelFile:
    path: Path
    content: bytes
    manifest: Manifest

    @property
    def format(self) -> str:
        return "tflite" if self.content[4:8] == b"TFL3" else "onnx"


def manifest_record(manifest: Manifest) -> str:
    """The text to store in a model's metadata before the file is sealed."""
    return json.dumps({"edgecls_sha256": _BLANK_DIGEST.decode(), "manifest": manifest.to_json()})


def seal(content: bytes) -> bytes:
    """Fill in the checksum of a model that holds a `manifest_record`."""
    start = content.index(_OPENING) + len(_OPENING)
    return content[:start] + _digest(content, start) + content[start + len(_BLANK_DIGEST) :]


def read_model_file(path: Path) -> ModelFile:
    try:
        if path.stat().st_size > _MAX_FILE_BYTES:
            raise ModelError("it is over 2 GiB, so it is not a model")
        content = path.read_bytes()
        return ModelFile(path, content, _read_manifest(content))
    except OSError as error:
        raise ModelError(f"Cannot load {path}: {error.strerror}.") from error
    except ModelError as error:
        raise ModelError(f"Cannot load {path}: {error}.") from error


def _read_manifest(content: bytes) -> Manifest:
    record = content.find(_OPENING)
    if record < 0:
        raise ModelError(
            "it has no edgecls manifest, so it is cut short or was not written by `edgecls export`"
        )
    start = record + len(_OPENING)
    if content[start : start + len(_BLANK_DIGEST)] != _digest(content, start):
        raise ModelError("its checksum is wrong, so it is damaged. Copy or export it again")
    # The record is ASCII, and Latin-1 accepts whatever bytes come after it.
    text = content[record : record + _MAX_RECORD_BYTES].decode("latin-1")
    try:
        stored = dict(json.JSONDecoder().raw_decode(text)[0]["manifest"])
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise ModelError("its manifest is not valid JSON") from error
    return Manifest.from_json(stored)


def _digest(content: bytes, start: int) -> bytes:
    """The SHA-256 of the whole file, with zeros where the digest itself goes."""
    view = memoryview(content)
    digest = hashlib.sha256(view[:start])
    digest.update(_BLANK_DIGEST)
    digest.update(view[start + len(_BLANK_DIGEST) :])
    return digest.hexdigest().encode()
