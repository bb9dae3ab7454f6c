"""A line for each layer. Keras's own summary takes up to four."""

from edgecls.display.printing import say_table
from edgecls_train.backend import keras


def summarize(model: keras.Model) -> None:
    rows = [
        [layer.name, "×".join(map(str, layer.output.shape[1:])), f"{layer.count_params():,}"]
        for layer in model.layers
    ]
    total = [model.name, "", f"{model.count_params():,}"]
    say_table(["layer", "output", "parameters"], [*rows, total], text_columns=2)
