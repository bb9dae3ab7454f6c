"""Quantizing a network. `attempts` is the outline."""
