"""Keras models that were trained elsewhere."""
