"""A camera that watches four regions: its CPU time beside a hand-written loop, and a bad hour.

PYTHONPATH=tests python benchmarks/scenes.py [--out FOLDER] [CASE ...]

It needs FFmpeg, Mosquitto and MediaMTX.
"""

import json
import shutil
import subprocess
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count, cycle, islice
from pathlib import Path

import numpy as np
import psutil

import garage
from boards import opencv_for_arm
from edgecls_devices import find_profile
from edgecls_devices.emulation import prepare
from edgecls_devices.emulation.counting import run_marked
from harness import BY_HAND, data_folder, exported, print_header, print_row, run_cases
from processes import free_port, running, wait_for
from samples import encoded
from servers import Mosquitto, RtspServer
from services import figure, served

FPS, SCALE, HOLD, SECONDS = 15, 3, 2, 40
TAKES = 5  # of each view, with different noise
ON_A_BOARD = """
import os, sys
from pathlib import Path
from types import SimpleNamespace
folder, wheels, regions, frames_in_a_view = sys.argv[1:]
sys.path += [wheels, folder]
import by_hand, cv2, edgecls, numpy as np
from edgecls.streams import Frame, stillness
from edgecls.streams.watcher import Watcher
views = [[p.read_bytes() for p in sorted(Path(folder).glob(f"view-{n}-*"))] for n in range(2)]
label, clock = by_hand.region_labeller(regions), [0]
for content in views[0][:2]:
    os.getppid()
    label(cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR_RGB))
os.getppid()
stillness.monotonic = lambda: clock[0]
def frames(length=int(frames_in_a_view)):
    for n in range(-45, length):
        if n == 0:
            os.getppid()
        clock[0], content = n / 15, views[n >= 10][n % len(views[0])]
        yield Frame(content.__bytes__, len(content), True, arrived=clock[0])
watcher = Watcher(edgecls.load_scene(Path(folder, "garage.toml")))
list(watcher.follow(SimpleNamespace(name="", problem=None), frames()))
os.getppid()
"""


def models(out):
    crop = ",".join(map(str, garage.CROPS["door"]))
    crops = garage.write_spaces(data_folder(), out / "spaces-crops")
    return (
        exported(out, "door-cropped", "garage/door/train", "--crop", crop),
        exported(out, "spaces", crops),
    )


def write_scene(out, **options):
    (path := out / "garage.toml").write_text(garage.scene_text(*models(out), **options))
    return path


def regions_by_hand(out):
    door, spaces = map(str, models(out))
    crops = garage.CROPS.items()
    return json.dumps(
        [[door if n == "door" else spaces, [SCALE * c for c in at]] for n, at in crops]
    )


def opposite_views():
    """Two in which every region differs, as 1080p JPEGs with sensor noise, and their states."""
    views, random = list(garage.views(data_folder())), np.random.default_rng(0)
    pair = next((a, b) for a in views for b in views if not a[1].items() & b[1].items())
    size = [SCALE * side for side in garage.SIZE]
    for picture, states in pair:
        large = picture.resize(size)
        takes = (garage.with_noise(large, random, sigma=3) for _ in range(TAKES))
        yield [encoded(take, "JPEG", quality=85) for take in takes], states


@contextmanager
def mjpeg_camera(views, seconds_in_a_view):
    """Its address, and the time at which each view was first sent."""
    changes = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(b"HTTP/1.0 200 OK\r\n")
            self.wfile.write(b"Content-Type: multipart/x-mixed-replace; boundary=f\r\n\r\n")
            start, shown = time.monotonic(), None
            with suppress(OSError):
                for n in count():
                    time.sleep(max(0, start + n / FPS - time.monotonic()))
                    takes, states = views[int(n / FPS / seconds_in_a_view) % len(views)]
                    if states is not shown:
                        changes.append((time.monotonic(), shown := states))
                    head = b"--f\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%b\r\n"
                    self.wfile.write(head % (len(takes[n % TAKES]), takes[n % TAKES]))

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/", changes
        server.shutdown()


def h264_camera(out, frames, fps):
    video = out / f"camera-{len(frames)}-{fps}.mp4"
    coding = ["-pix_fmt", "yuv420p", "-preset", "veryfast", "-b:v", "4M", "-bf", "0", "-g", "30"]
    ffmpeg = ["ffmpeg", "-v", "error", "-y", "-f", "mjpeg", "-framerate", str(fps), "-i", "-"]
    if not video.exists():
        subprocess.run([*ffmpeg, *coding, video], input=b"".join(frames), check=True)
    return RtspServer(video, out)


def share_of_a_core(process):
    time.sleep(5)
    watched = psutil.Process(process.pid)
    before = sum(watched.cpu_times()[:4])
    time.sleep(SECONDS)
    return (sum(watched.cpu_times()[:4]) - before) / SECONDS


def compare(out, name, address, changes=None, **options):
    """The two take turns on the camera."""
    with running(
        *BY_HAND, "watch_regions", regions_by_hand(out), address, stdout=subprocess.DEVNULL
    ) as loop:
        theirs = share_of_a_core(loop)
    with Mosquitto(out) as broker:
        started = time.monotonic()
        scene = write_scene(out, camera=address, mqtt=broker.address, mqtt_name="g", **options)
        with served(scene) as service:
            ours, ended = share_of_a_core(service.process), time.monotonic()
    delays = []
    shown = [(at, states) for at, states in changes or () if at > started]
    for region in garage.CROPS if shown else ():
        told = [each for each in broker.heard if each.topic == f"edgecls/g/{region}/state"]
        due = [(at, states[region]) for at, states in shown if at < ended - HOLD - 1]
        assert [each.payload.decode() for each in told][: len(due)] == [state for _, state in due]
        delays += [each.time - at for each, (at, _) in zip(told[1:], due[1:], strict=False)]
    slowest = f"{max(delays):.2f} s, of {len(delays)}" if delays else ""
    print_row(name, f"{ours:.1%}", f"{theirs:.1%}", f"{theirs / ours:.1f}×", slowest)


def cpu(out):
    print_header("Camera", "Ours", "OpenCV and LiteRT", "Less by", "Slowest report")
    views = list(opposite_views())
    for name, seconds in ("MJPEG, a change every 20 s", 20.3), ("MJPEG, every 2.7 s", 2.7):
        with mjpeg_camera(views, seconds) as (address, changes):
            compare(out, name, address, changes)
    with mjpeg_camera(views, 1 / FPS) as (address, _):
        compare(out, "MJPEG, every frame", address)
    frames = [takes[n % TAKES] for takes, _ in views for n in range(20 * FPS)]
    with h264_camera(out, frames, FPS) as server:
        compare(out, "H.264, a change every 20 s", server.address)


def board(out):
    """Without the reading of the stream, which both must do."""
    print_header(
        "Cortex-A72, million instructions a second", "Ours", "OpenCV and LiteRT", "Fewer by"
    )
    write_scene(out)
    shutil.copy(Path(__file__).with_name("by_hand.py"), out)
    for number, (takes, _) in enumerate(opposite_views()):
        for take, content in enumerate(takes):
            (out / f"view-{number}-{take}").write_bytes(content)
    emulator, wheels = prepare(find_profile("pi4")), opencv_for_arm(out / "arm")
    for seconds in 20, 3:
        words = "-c", ON_A_BOARD, out, wheels, regions_by_hand(out), seconds * FPS
        _, marks = run_marked(emulator, [*map(str, words)])
        theirs, ours = FPS * (marks[2] - marks[1]), (marks[4] - marks[3]) / seconds
        cells = f"{ours / 1e6:,.0f}", f"{theirs / 1e6:,.0f}", f"{theirs / ours:.1f}×"
        print_row(f"A change every {seconds} s", *cells)


def soak(out, minutes=60):
    """More frames than it can label, and a fault every five seconds."""
    random, (door, spaces) = np.random.default_rng(0), models(out)
    pictures = [picture for picture, _ in garage.views(data_folder()) for _ in range(50)]
    frames = [encoded(garage.with_noise(picture, random), "JPEG") for picture in pictures]
    (home := out / "soak").mkdir(exist_ok=True)
    scene, in_use = home / "garage.toml", shutil.copy(spaces, home / "spaces.tflite")
    files = cycle([spaces.with_name("model.fp32.tflite").read_bytes(), b"cut", spaces.read_bytes()])
    server = h264_camera(home, frames, 100)
    with ExitStack() as stack:
        broker, camera = stack.enter_context(Mosquitto(home)), stack.enter_context(ExitStack())
        camera.enter_context(server)
        dead_hook = f"http://127.0.0.1:{free_port()}"
        options = {
            "camera": server.address,
            "mqtt": broker.address,
            "webhook": dead_hook,
            "hold": 0.02,
        }
        text = garage.scene_text(door, in_use, **options, save="kept", save_limit=1)
        scene.write_text(text)
        service = stack.enter_context(served(scene))
        texts = cycle([text.rpartition("[regions")[0], "camera = ", text])

        def unplug():
            camera.close()
            time.sleep(3)
            camera.enter_context(server)

        faults = cycle(
            [
                unplug,
                lambda: (broker.stop(), broker.heard.clear(), time.sleep(1), broker.start()),
                lambda: in_use.write_bytes(next(files)),
                lambda: scene.write_text(next(texts)),
                lambda: broker.client.publish("homeassistant/status", "online"),
                lambda: [service.post("/predict", content=frames[0][:n]) for n in (999, None)],
            ]
        )
        print_header("Minutes", "MB", "Descriptors", "Threads", "Answers")
        process, began = psutil.Process(service.process.pid), time.monotonic()
        for minute in range(5, minutes + 1, 5):
            samples = []
            while time.monotonic() < began + 60 * minute:
                for fault in islice(faults, 6):
                    fault()
                    for _ in range(5):
                        service.get("/camera")
                        time.sleep(1)
                wait_for(lambda: service.get("/healthz").status_code == 200)
                samples.append(
                    (process.memory_info().rss / 1e6, process.num_fds(), process.num_threads())
                )
            answers = figure(service, "edgecls_predictions_total")
            print_row(
                minute, *(f"{each:.0f}" for each in np.median(samples, axis=0)), f"{answers:,.0f}"
            )


if __name__ == "__main__":
    run_cases(__doc__, cpu, board, soak)
