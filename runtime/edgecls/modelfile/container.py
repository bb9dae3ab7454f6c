"""The manifest and checksum inside a `.tflite` or `.onnx` file.

Both formats keep the same JSON record in their own metadata, under the name `edgecls`. It opens
with fixed bytes, so the runtime finds it with no parser for either format, and it can refuse a
damaged file before an engine touches it.
"""

import hashlib
import io
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from edgecls.errors import ModelError
from edgecls.modelfile.manifest import Manifest
from edgecls.system.records import RecordError

METADATA_KEY = "edgecls"
_OPENING = b'{"edgecls_sha256": "'
# What a file of ours still holds if its opening is hit. It must not pass as another tool's.
_REMAINS = (b"edgecls_sha256", b'"manifest": {"format_version"', b"\x07\0\0\0edgecls\0")
_BLANK_DIGEST = b"0" * 64
_MAX_RECORD_BYTES = 16 << 20
_MAX_FILE_BYTES = 2 << 30  # neither format can be larger


@dataclass(frozen=True, eq=False)
class ModelFile:
    path: Path
    content: bytes
    manifest: Manifest | None  # None for a file from another tool
    version: int | None = None  # of the format in which the manifest is stored

    @property
    def format(self) -> str:
        return "tflite" if self.content[4:8] == b"TFL3" else "onnx"

    @property
    def is_foreign(self) -> bool:
        return self.manifest is None

    def attachment(self, name: str) -> bytes | None:
        """A file from the uncompressed ZIP archive that may end a model."""
        import zipfile

        from edgecls.system.zips import ZIP_DAMAGE

        try:
            with zipfile.ZipFile(io.BytesIO(self.content)) as archive:
                member = archive.getinfo(name)
                return archive.read(member) if member.file_size <= len(self.content) else None
        except (*ZIP_DAMAGE, KeyError):
            return None


def manifest_record(manifest: Manifest) -> str:
    """The text to store in a model's metadata before the file is sealed."""
    return json.dumps({"edgecls_sha256": _BLANK_DIGEST.decode(), "manifest": manifest.to_json()})


def with_attachments(content: bytes, attachments: Mapping[str, bytes]) -> bytes:
    """Append an uncompressed ZIP archive, whose offsets count from the start of `content`."""
    import zipfile

    file = io.BytesIO(content)
    file.seek(0, io.SEEK_END)
    with zipfile.ZipFile(file, "w") as archive:
        for name, data in attachments.items():
            archive.writestr(zipfile.ZipInfo(name), data)
    return file.getvalue() if attachments else content


def seal(content: bytes) -> bytes:
    """Fill in the checksum of a model that holds a `manifest_record`."""
    start = content.index(_OPENING) + len(_OPENING)
    return content[:start] + _digest(content, start) + content[start + len(_BLANK_DIGEST) :]


def read_model_file(path: Path) -> ModelFile:
    try:
        if path.stat().st_size > _MAX_FILE_BYTES:
            raise ModelError("it is over 2 GiB, so it is not a model")
        content = path.read_bytes()
        if (stored := _stored_manifest(content)) is None:
            _check_kind(path, content)
            return ModelFile(path, content, None)
        return ModelFile(path, content, Manifest.from_json(stored), stored["format_version"])
    except OSError as error:
        raise ModelError(f"Cannot load {path}: {error.strerror}.") from error
    except RecordError as error:
        raise ModelError(f"Cannot load {path}: its manifest {error}.") from error
    except ModelError as error:
        raise ModelError(f"Cannot load {path}: {error}.") from error


def _check_kind(path: Path, content: bytes) -> None:
    from edgecls.modelfile.foreign.others import other_file

    if content[4:8] != b"TFL3" and (path.suffix != ".onnx" or not content.startswith(b"\x08")):
        if reason := other_file(path, content):
            raise ModelError(reason)
        if not content.startswith(b"\x08"):
            raise ModelError("it is damaged, or is not a TFLite or ONNX model")


def _stored_manifest(content: bytes) -> dict[str, Any] | None:
    record = content.find(_OPENING)
    if record < 0:
        if any(mark in content for mark in _REMAINS):
            raise ModelError("it is cut short or damaged. Copy or export it again")
        return None
    start = record + len(_OPENING)
    if content[start : start + len(_BLANK_DIGEST)] != _digest(content, start):
        raise ModelError("its checksum is wrong, so it is damaged. Copy or export it again")
    # The record is ASCII, and Latin-1 accepts whatever bytes come after it.
    text = content[record : record + _MAX_RECORD_BYTES].decode("latin-1")
    try:
        return dict(json.JSONDecoder().raw_decode(text)[0]["manifest"])
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise ModelError("its manifest is not valid JSON") from error


def _digest(content: bytes, start: int) -> bytes:
    """The SHA-256 of the whole file, with zeros where the digest itself goes."""
    view = memoryview(content)
    digest = hashlib.sha256(view[:start])
    digest.update(_BLANK_DIGEST)
    digest.update(view[start + len(_BLANK_DIGEST) :])
    return digest.hexdigest().encode()
