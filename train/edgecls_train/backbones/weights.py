"""Pretrained weights: from the model hub's cache, the hub itself, or a file."""

import hashlib
import os
from pathlib import Path

from safetensors import SafetensorError
from safetensors.numpy import load_file

from edgecls.errors import ModelError
from edgecls.system.terminal import say
from edgecls_train.backbones.backbone import Backbone, Weights

_FILE = "model.safetensors"


def hub_weights(backbone: Backbone) -> Weights:
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    import huggingface_hub as hub

    repository, revision = backbone.repository, backbone.revision
    path = hub.try_to_load_from_cache(repository, _FILE, revision=revision)
    if not isinstance(path, str):
        try:
            # Offline, this fails at once, where the download would try for half a minute.
            hub.get_hf_file_metadata(
                hub.hf_hub_url(repository, _FILE, revision=revision), token=False
            )
            say(f"Downloading {repository} from huggingface.co")
            path = hub.hf_hub_download(repository, _FILE, revision=revision, token=False)
        except Exception as error:  # the hub's errors and its HTTP client's share no base
            raise ModelError(
                f"The pretrained weights {repository} are not cached and cannot be downloaded. "
                f"Connect to the internet; or fetch https://huggingface.co/{repository}/resolve/"
                f"{revision}/{_FILE} elsewhere and pass it as --weights; or train from scratch "
                "with --arch cnn."
            ) from error
    if hashlib.sha256(Path(path).read_bytes()).hexdigest() != backbone.sha256:
        raise ModelError(
            f"{Path(path).resolve()} does not have the expected checksum. Delete it and try again."
        )
    return read_weights(path)


def read_weights(path: str) -> Weights:
    try:
        return load_file(path)
    except (OSError, SafetensorError, TypeError) as error:
        raise ModelError(f"Cannot read {path} as a .safetensors file: {error}") from error


def fits(backbone: Backbone, weights: Weights) -> bool:
    """Whether `weights` has exactly this backbone's convolutions."""
    convolutions = {name for name, values in weights.items() if values.ndim == 4}
    return convolutions == {f"{unit.name}.weight" for unit in backbone.units}
