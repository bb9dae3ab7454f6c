"""Keras on TensorFlow, imported without their start-up noise. Import both from here."""

import logging
import os
import platform

from edgecls.system.native_logs import native_logs_silenced

os.environ["KERAS_BACKEND"] = "tensorflow"
if platform.machine() in ("x86_64", "AMD64"):
    # TensorFlow turns oneDNN on only for the newest CPUs. With AVX2, it halves the time too.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
if not os.environ.get("EDGECLS_DEBUG"):
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

with native_logs_silenced():
    import keras
    import tensorflow as tf

    tf.config.list_physical_devices()  # the first look for a GPU complains when there is none

if not os.environ.get("EDGECLS_DEBUG"):
    for noisy in ("tensorflow", "absl"):
        logging.getLogger(noisy).setLevel(logging.ERROR)

layers = keras.layers
ops = keras.ops

__all__ = ["keras", "layers", "ops", "tf"]
