"""From a data set to the examples that a network is fitted on. `problem` is the outline."""
