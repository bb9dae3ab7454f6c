"""Model files: the `container`, the `manifest` in it, and the `variants` in a folder."""
