"""Classifiers that other tools wrote. `adapter` gives one a manifest, and a session like ours."""
