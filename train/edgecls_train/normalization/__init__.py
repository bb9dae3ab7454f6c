"""`--normalize`: a NumPy function, traced into the first `layer` of a model."""
