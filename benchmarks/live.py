"""Streams and the service: agreement, staleness, throughput, and memory over a long run.

python benchmarks/live.py [--out FOLDER] [CASE ...]

It needs ffmpeg and wrk.
"""

import io
import json
import os
import re
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import psutil
from PIL import Image

import edgecls
from edgecls.streams import Stream
from edgecls.streams.readers import mjpeg
from harness import EDGECLS, data_folder, one_network, print_header, print_row, run_cases

WRK_SCRIPT = """
local requests, n = {}, 0
function init()
  for path in io.lines("%s") do
    table.insert(requests, wrk.format("POST", "/predict", nil, io.open(path, "rb"):read("*a")))
  end
end
function request() n = n + 1; return requests[n %% #requests + 1] end
"""


def model_of(out):
    return one_network(out, "weather", 64)


def photos():
    return sorted(data_folder().glob("weather/test/*/*"))


def camera_frames(size=(640, 480)):
    frames = []
    for path in photos():
        Image.open(path).convert("RGB").resize(size).save(file := io.BytesIO(), "JPEG", quality=90)
        frames.append(file.getvalue())
    return frames


def labels(model, source, stdin=b""):
    lines = subprocess.check_output([*EDGECLS, "predict", model, source, "--json"], input=stdin)
    return [json.loads(line)["label"] for line in lines.splitlines()]


def agreement(out):
    model, stream = model_of(out), b"".join(camera_frames())
    ffmpeg = partial(subprocess.run, check=True, input=stream)
    ffmpeg(
        [
            "ffmpeg",
            "-v",
            "error",
            "-y",
            "-f",
            "mjpeg",
            "-i",
            "-",
            "-vf",
            "scale=out_range=tv,format=yuv420p",
            out / "weather.mp4",
        ]
    )
    (out / "weather.mjpeg").write_bytes(stream)
    for name, source, saved in [
        ("H.264, against PNG files", out / "weather.mp4", ["%03d.png"]),
        ("H.264, against JPEG files", out / "weather.mp4", ["-q:v", "2", "%03d.jpg"]),
        ("MJPEG on stdin, against its JPEGs", out / "weather.mjpeg", ["-c", "copy", "%03d.jpeg"]),
    ]:
        (folder := out / f"frames{Path(saved[-1]).suffix}").mkdir(exist_ok=True)
        ffmpeg(["ffmpeg", "-nostdin", "-v", "error", "-y", "-i", source, *saved], cwd=folder)
        streamed = labels(model, "-", stream) if "stdin" in name else labels(model, source)
        same = np.equal(streamed, labels(model, folder))
        print_row(f"Same label: {name}", f"{same.sum()} of {len(same)}")


def staleness(out):
    """A 30 fps camera writes to a pipe, and the model is slowed to 100 ms."""
    model, frames, sent = edgecls.load(model_of(out)), camera_frames(), []
    look, (reading, writing) = model.look, os.pipe()
    model.look = lambda picture: (time.sleep(0.1), look(picture))[1]

    def camera():
        with os.fdopen(writing, "wb") as pipe:
            for frame in frames:
                time.sleep(1 / 30)
                sent.append(time.monotonic())
                pipe.write(frame)
                pipe.flush()

    threading.Thread(target=camera).start()
    stream = Stream("-", partial(mjpeg.read_pipe, os.fdopen(reading, "rb", 0), None), False)
    ages = [1000 * (time.monotonic() - sent[s.frame.index]) for s in edgecls.watch(model, stream)]
    print_row(
        "Age when labelled, with a limit of 233 ms",
        f"{np.mean(ages):.0f} ms, at most {max(ages):.0f}",
    )


def megabytes(process):
    return f"{psutil.Process(process.pid).memory_info().rss / 1e6:.1f}"


def frames_memory(out):
    frames, path = camera_frames((160, 120)), out / "long.mjpeg"
    path.write_bytes(b"".join(islice(cycle(frames), 105_000)))
    video = out / "long.mp4"
    subprocess.run(
        ["ffmpeg", "-v", "error", "-y", "-i", path, "-preset", "ultrafast", video], check=True
    )
    for source in path, video:
        command = [*EDGECLS, "predict", model_of(out), source, "--smooth", "5"]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            sizes = [
                megabytes(process)
                for n, _ in enumerate(process.stdout)
                if n in (1000, 10_000, 100_000)
            ]
        print_row(f"MB after 1,000, 10,000 and 100,000 frames of {source.suffix}", ", ".join(sizes))


@contextmanager
def server(command):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    words = [str(word).replace("PORT", str(port)) for word in command]
    with subprocess.Popen(words, stderr=subprocess.DEVNULL, cwd=Path(__file__).parent) as process:
        time.sleep(3)
        try:
            yield process, port
        finally:
            process.terminate()


def load(out, port, seconds):
    """The requests that 64 clients got answered."""
    (out / "photos.txt").write_text("".join(f"{path}\n" for path in photos()))
    (out / "post.lua").write_text(WRK_SCRIPT % (out / "photos.txt"))
    wrk = ["wrk", "-t1", "-c64", f"-d{seconds}", "--timeout", "10", "-s", out / "post.lua"]
    printed = subprocess.check_output([*wrk, f"http://127.0.0.1:{port}"], text=True)
    assert "Non-2xx" not in printed and "Socket errors" not in printed, printed
    return int(re.search(r"(\d+) requests in", printed)[1])


def throughput(out):
    gunicorn = [sys.executable, "-m", "gunicorn", "-b", "127.0.0.1:PORT"]
    app = f"by_hand:flask_app({str(model_of(out))!r})"
    commands = {
        "`edgecls serve`": [*EDGECLS, "serve", model_of(out), "--port", "PORT"],
        **{f"Flask, {n} gunicorn workers": [*gunicorn, "-w", n, app] for n in (2, 5)},
    }
    rates = {name: [] for name in commands}
    for _ in range(2):
        for name, command in commands.items():
            with server(command) as (_, port):
                rates[name].append(load(out, port, 5) / 5)
    for name, each in rates.items():
        print_row(f"Requests a second: {name}", f"{np.mean(each):.0f}")


def requests_memory(out):
    with server([*EDGECLS, "serve", model_of(out), "--port", "PORT"]) as (process, port):
        total, sizes = 0, []
        while total < 55_000:
            total += load(out, port, 5)
            sizes.append(f"{megabytes(process)} at {total:,}")
    print_row("MB by requests", ", ".join(sizes))


if __name__ == "__main__":
    print_header("Figure", "Result")
    run_cases(__doc__, agreement, staleness, frames_memory, throughput, requests_memory)
