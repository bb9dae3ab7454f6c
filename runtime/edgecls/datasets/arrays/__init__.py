"""Data sets that are stored as arrays."""
