"""Each kind of camera, stream and video."""
