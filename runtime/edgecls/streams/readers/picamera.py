"""Raspberry Pi cameras, through Picamera2."""

import math
import os
from collections.abc import Generator
from importlib.util import find_spec
from typing import Any

from edgecls.errors import StreamError
from edgecls.preprocessing.spec import InputSpec, least_size
from edgecls.streams.frame import Frame

_TIMEOUT_SECONDS = 5.0
_CONTINUOUS_FOCUS = 2  # libcamera's AfModeContinuous
_SETTLING_FRAMES = 8  # exposure and white balance are still wrong in these


def read(number: int, spec: InputSpec) -> Generator[Frame, None, None]:
    if not find_spec("picamera2"):
        raise StreamError(
            "Picamera2 is missing. Run `sudo apt install python3-picamera2`, and make the virtual "
            "environment with --system-site-packages"
        )
    os.environ.setdefault("LIBCAMERA_LOG_LEVELS", "*:ERROR")
    try:
        camera = _opened(number)
        try:
            camera.configure(_configuration(camera, spec))
            if "AfMode" in camera.camera_controls:  # it would stay focused at one metre
                camera.set_controls({"AfMode": _CONTINUOUS_FOCUS})
            camera.start()
            for _ in range(_SETTLING_FRAMES):
                camera.capture_array("main", wait=_TIMEOUT_SECONDS)
            while True:
                pixels = camera.capture_array("main", wait=_TIMEOUT_SECONDS)
                yield Frame(pixels.view, pixels.nbytes, live=True)
        finally:
            camera.cancel_all_and_flush()  # after a timeout, it could not be closed otherwise
            camera.close()
    except (RuntimeError, IndexError, OSError) as error:
        raise StreamError(str(error) or "it gave no frame. Check its cable") from error


def _opened(number: int) -> Any:
    from picamera2 import Picamera2

    camera = Picamera2.__new__(Picamera2)
    try:
        camera.__init__(number)
    except (RuntimeError, IndexError) as error:
        # It makes a pipe before it tries the camera, and closes it only if that worked.
        if hasattr(camera, "notifyme_w") and not getattr(camera, "is_open", False):
            camera.notifymeread.close()
            os.close(camera.notifyme_w)
        if number >= len(Picamera2.global_camera_info()):
            raise StreamError(
                "no such camera is connected. Check its cable, with `rpicam-hello --list-cameras`"
            ) from error
        raise StreamError("it is busy. Stop the program or service that is using it") from error
    return camera


def _configuration(camera: Any, spec: InputSpec) -> Any:
    """Left to itself, Picamera2 meets a small size with a sensor mode that crops."""
    modes = [mode for mode in camera.sensor_modes if "crop_limits" in mode]
    if not modes:
        raise StreamError("it is not a Raspberry Pi camera. For a USB camera, give usb")
    width, height = least_size(spec)

    def view(mode: Any) -> int:
        return math.prod(mode["crop_limits"][2:])

    whole = [mode for mode in modes if view(mode) >= 0.97 * max(map(view, modes))]
    whole.sort(key=lambda mode: (mode["size"], -mode["bit_depth"]))
    mode = next((m for m in whole if m["size"][0] >= width and m["size"][1] >= height), whole[-1])
    # The output keeps the sensor's shape, since any other would be cut to fit.
    across, down = mode["size"]
    scale = max(width / across, height / down, 64 / min(across, down))
    output_width = min(across, 32 * math.ceil(scale * across / 32))
    size = output_width, 2 * round(output_width * down / across / 2)
    return camera.create_video_configuration(
        main={"size": size, "format": "BGR888"},  # which, in memory, is red first
        sensor={"output_size": mode["size"], "bit_depth": mode["bit_depth"]},
        queue=False,
    )
