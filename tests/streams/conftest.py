import subprocess

import pytest
from PIL import Image

from processes import program
from samples import encoded


@pytest.fixture(scope="session")
def frames(photos):
    """24 JPEGs: eight each of blue, green and red."""
    images = (Image.open(path).resize((160, 120)) for path in sorted(photos.glob("test/*/*")))
    return [encoded(image, "JPEG", quality=90) for image in images]


@pytest.fixture(scope="session")
def ffmpeg():
    def run(*arguments, stdin=b""):
        command = [program("ffmpeg"), "-v", "error", *map(str, arguments)]
        subprocess.run(command, input=stdin, check=True)

    return run


@pytest.fixture(scope="session")
def video(frames, ffmpeg, tmp_path_factory):
    path = tmp_path_factory.mktemp("video") / "colours.mp4"
    coding = ["-pix_fmt", "yuv420p", "-g", 4, "-bf", 0, "-movflags", "faststart"]
    ffmpeg("-f", "mjpeg", "-framerate", 12, "-i", "-", *coding, path, stdin=b"".join(frames))
    return path
