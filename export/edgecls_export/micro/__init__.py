"""A file of integers only, for microcontrollers and NPUs. `files` is the outline."""
