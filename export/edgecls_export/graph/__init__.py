"""A Keras model as the `network` that an engine will run."""
