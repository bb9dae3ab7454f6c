"""How each task is scored on a data set. `predict` starts sooner without these."""
