"""The hardware is faked: Picamera2, as its manual and its source describe it."""

import math
import os
import time
from pathlib import Path
from types import MappingProxyType

import numpy as np
from PIL import Image

SIGHT = Path.home() / "sight.png"  # what every camera sees
GOOD_FRAMES = math.inf  # after which its cable comes loose
OPENED = []
# Camera Module 2. Its smallest mode, and 1080p, use only the middle of the sensor.
MODES = [
    {"size": (640, 480), "bit_depth": 10, "crop_limits": (1000, 752, 1280, 960)},
    {"size": (1640, 1232), "bit_depth": 8, "crop_limits": (0, 0, 3280, 2464)},
    {"size": (1640, 1232), "bit_depth": 10, "crop_limits": (0, 0, 3280, 2464)},
    {"size": (1920, 1080), "bit_depth": 10, "crop_limits": (680, 692, 1920, 1080)},
    {"size": (3280, 2464), "bit_depth": 10, "crop_limits": (0, 0, 3280, 2464)},
]


class Picamera2:
    sensor_modes = MODES
    camera_controls = MappingProxyType({"AfMode": (0, 2, 0)})

    @staticmethod
    def global_camera_info():
        return [{"Id": f"/base/i2c{n}/imx708", "Model": "imx708", "Num": n} for n in range(2)]

    def __init__(self, camera_num=0):
        reading, self.notifyme_w = os.pipe()
        self.notifymeread, self.is_open = os.fdopen(reading, "rb"), False
        camera_num = self.global_camera_info()[camera_num]["Num"]
        if any(not each.closed for each in OPENED):
            raise RuntimeError("Camera __init__ sequence did not complete.")
        self.number, self.closed, self.frames = camera_num, False, 0
        OPENED.append(self)

    def create_video_configuration(self, main, sensor, queue=True):
        return {"main": {"format": "XBGR8888", **main}, "sensor": sensor, "queue": queue}

    def configure(self, configuration):
        self.configuration = configuration

    def set_controls(self, controls):
        self.controls = controls

    def start(self):
        self.main = self.configuration["main"]

    def capture_array(self, name, wait=None):
        time.sleep(0.01)
        self.frames += 1
        if self.frames > GOOD_FRAMES:
            raise TimeoutError
        rgb = np.array(Image.open(SIGHT).resize(self.main["size"]))
        return {"BGR888": rgb, "RGB888": rgb[..., ::-1]}[self.main["format"]]

    def cancel_all_and_flush(self):
        pass

    def close(self):
        self.closed = True
