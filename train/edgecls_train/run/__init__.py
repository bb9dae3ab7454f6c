"""The folder that training leaves, and its `record`."""
