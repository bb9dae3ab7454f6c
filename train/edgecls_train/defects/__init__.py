"""Defect detectors, which learn from good pictures alone. `search` is the outline."""
