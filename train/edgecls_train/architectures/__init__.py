"""The networks. Each is a module here and a row in `ARCHITECTURES`."""

from edgecls_train.architectures.architecture import Architecture
from edgecls_train.architectures.autoencoders import AUTOENCODER, CONV_AUTOENCODER, DEEP_AUTOENCODER
from edgecls_train.architectures.cnn import CNN
from edgecls_train.architectures.mlp import MLP
from edgecls_train.architectures.resnet18 import RESNET18
from edgecls_train.architectures.tiny import TINY

__all__ = ["ARCHITECTURES", "Architecture"]

ARCHITECTURES = {
    "tiny": TINY,
    "mlp": MLP,
    "cnn": CNN,
    "resnet18": RESNET18,
    "autoencoder": AUTOENCODER,
    "deep-autoencoder": DEEP_AUTOENCODER,
    "conv-autoencoder": CONV_AUTOENCODER,
}
