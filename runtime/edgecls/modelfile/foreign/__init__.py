"""Classifiers that other tools wrote. `adapter` gives one a manifest, and a session like ours."""

FOR_OTHER_TOOLS = ("labels", "normalize", "bgr", "size", "center_crop")  # keywords of `load`
