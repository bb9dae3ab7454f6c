"""Fitting a network's weights: the `loop`, and what it is given."""
