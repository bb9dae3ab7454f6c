"""A run's report: the `page`, and its `plots`."""
