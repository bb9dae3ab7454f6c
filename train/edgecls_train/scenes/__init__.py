"""Which pictures belong together, and what follows for the accuracy. `grouping` is the outline."""
