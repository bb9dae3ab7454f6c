"""Pretrained weights: from the model hub's cache, the hub itself, or a file."""

import hashlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from safetensors import SafetensorError
from safetensors.numpy import load_file

from edgecls.arrays import Floats
from edgecls.errors import ModelError
from edgecls.system.terminal import say

Weights = Mapping[str, Floats]

_FILE = "model.safetensors"
_LONGEST_WAIT = 3600  # seconds


class Published(NamedTuple):
    """One version of a model on the hub."""

    repository: str
    revision: str
    sha256: str


def hub_weights(published: Published) -> Weights:
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    import huggingface_hub as hub

    repository, revision, sha256 = published
    path = hub.try_to_load_from_cache(repository, _FILE, revision=revision)
    if not isinstance(path, str):
        # Behind a mirror, this may be set to years, on which the hub's HTTP client overflows.
        timeout = min(hub.constants.HF_HUB_ETAG_TIMEOUT, _LONGEST_WAIT)
        hub.constants.HF_HUB_ETAG_TIMEOUT = timeout
        try:
            # Offline, this fails at once, where the download would try for half a minute.
            address = hub.hf_hub_url(repository, _FILE, revision=revision)
            hub.get_hf_file_metadata(address, token=False, timeout=timeout)
            say(f"Downloading {repository} from huggingface.co")
            path = hub.hf_hub_download(repository, _FILE, revision=revision, token=False)
        except Exception as error:  # the hub's errors and its HTTP client's share no base
            raise ModelError(
                f"The pretrained weights {repository} are not cached and cannot be downloaded. "
                f"Connect to the internet; or fetch https://huggingface.co/{repository}/resolve/"
                f"{revision}/{_FILE} elsewhere and pass it as --weights; or train from scratch "
                "with --arch cnn."
            ) from error
    if hashlib.sha256(Path(path).read_bytes()).hexdigest() != sha256:
        raise ModelError(
            f"{Path(path).resolve()} does not have the expected checksum. Delete it and try again."
        )
    return read_weights(path)


def read_weights(path: str) -> Weights:
    try:
        return load_file(path)
    except (OSError, SafetensorError, TypeError) as error:
        raise ModelError(f"Cannot read {path} as a .safetensors file: {error}") from error
