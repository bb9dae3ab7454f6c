import io
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import edgecls
from edgecls.datasets.collection import Collection
from edgecls.preprocessing.resize import preprocess
from edgecls.preprocessing.spec import InputSpec
from edgecls.streams import open_stream
from edgecls.streams.readers import mjpeg
from samples import distance, encoded, pattern

LABELS = ["blue"] * 8 + ["green"] * 8 + ["red"] * 8


def records(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


@pytest.mark.parametrize(
    ("name", "coding"),
    [
        ("a.mp4", ["-vf", "scale=out_color_matrix=bt709,format=yuv420p", "-colorspace", "bt709"]),
        ("a.h264", ["-pix_fmt", "yuv420p"]),
        ("a b.MKV", ["-color_range", "pc"]),
        ("a.avi", ["-c:v", "mjpeg", "-q:v", 2]),
        ("a.mjpeg", ["-q:v", 2]),
        ("turned.mp4", ["-c", "copy", "-metadata:s:v", "rotate=90"]),
    ],
)
def test_a_video_gives_every_frame_as_ffmpeg_saves_it(
    name, coding, video, ffmpeg, model_file, tmp_path
):
    ffmpeg("-i", video, *coding, tmp_path / name)
    ffmpeg("-i", tmp_path / name, "-sws_flags", "accurate_rnd", tmp_path / "%02d.png")
    model, saved = edgecls.load(model_file), sorted(tmp_path.glob("*.png"))
    for seen, path, label in zip(edgecls.watch(model, tmp_path / name), saved, LABELS, strict=True):
        picture = seen.frame.picture
        pixels = Image.open(io.BytesIO(picture)) if isinstance(picture, bytes) else picture
        assert distance(pixels, Image.open(path)).mean() < 2
        assert seen.label == model.predict(path).label == label


def test_mjpeg_on_stdin_gives_exactly_the_scores_of_its_files(cli, model_file, frames):
    lines = records(cli("predict", model_file, "-", "--json", stdin=b"".join(frames)))
    scores = [round(result.score, 6) for result in edgecls.load(model_file).predict_many(frames)]
    assert [(line["frame"], line["score"]) for line in lines] == list(enumerate(scores))


@given(piece=st.integers(1, 3000), gap=st.sampled_from([b"", b"\0\0", b"\r\n--frame\r\n\r\n"]))
def test_frames_are_found_however_the_bytes_arrive(piece, gap, frames):
    thumbnail = encoded(np.zeros((8, 8), np.uint8), "JPEG")
    with_thumbnail = encoded(np.ones((9, 9), np.uint8), "JPEG", exif=b"Exif\0\0" + thumbnail)
    progressive = encoded(Image.open(io.BytesIO(frames[0])), "JPEG", progressive=True)
    sent = [with_thumbnail, progressive, frames[1][:2000], frames[2]]
    pipe = io.BytesIO(gap.join(sent[:3]) + sent[3] + gap)
    assert list(mjpeg._split(lambda: pipe.read(piece))) == sent


def test_a_photo_with_more_inside_it_is_one_picture_on_stdin(cli, model_file, frames):
    first, second = (Image.open(io.BytesIO(each)) for each in frames[::12])
    gain_map = encoded(first, "MPO", save_all=True, append_images=[second])
    for content in gain_map, frames[0] + b"MotionPhoto_Data" + frames[-1]:
        (line,) = records(cli("predict", model_file, "-", "--json", stdin=content))
        assert (line["label"], "frame" in line) == ("blue", False)


def test_a_bad_frame_is_reported_and_the_rest_go_on(cli, model_file, frames):
    stdin = frames[0] + frames[1][:900] + frames[2]
    lines = records(cli("predict", model_file, "-", "--json", stdin=stdin, status=1))
    assert ["error" in line for line in lines] == [False, True, False]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("absent.mp4", None, "No such file"),
        ("text.mp4", b"not a video", "Invalid data"),
        ("-", b"\0\0\0\1\x67" + bytes(20), "--codec mjpeg"),
        ("absent.mjpeg", None, "No such file"),
        ("usb:97", None, "lists the cameras"),
        ("picamera", None, "python3-picamera2"),
    ],
)
def test_a_source_that_cannot_be_opened_gets_one_line(
    name, content, message, cli, model_file, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    if content:
        (tmp_path / name).write_bytes(content)
    (line,) = cli("predict", model_file, name, status=1, stdin=content).stderr.splitlines()
    assert message in line


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_a_video_that_is_cut_short_says_so_and_the_batch_goes_on(
    name, cli, model_file, video, ffmpeg, photo, tmp_path
):
    ffmpeg("-i", video, "-c", "copy", "-movflags", "faststart", path := tmp_path / name)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    first, *_, ending, last = records(cli("predict", model_file, path, photo, "--json", status=1))
    assert (first["label"], "cut short" in ending["error"], last["label"]) == (
        "blue",
        True,
        "green",
    )


def test_fps_follows_the_videos_own_clock(cli, model_file, video):
    lines = records(cli("predict", model_file, video, "--fps", 3, "--frames", 5, "--json"))
    assert [line["frame"] for line in lines] == [0, 4, 8, 12, 16]
    assert lines[3]["seconds"] == 1


def test_smoothing_rides_out_a_flicker(cli, model_file, frames):
    flicker = b"".join([*frames[:4], frames[-1], *frames[4:8], *frames[8:13]])
    for smooth, expected in (1, ["blue", "red", "blue", "green"]), (3, ["blue", "green"]):
        result = cli(
            "predict", model_file, "-", "--changes", "--smooth", smooth, "--json", stdin=flicker
        )
        assert [line["label"] for line in records(result)] == expected


def test_a_change_runs_the_command_and_calls_the_webhook(
    cli, model_file, video, tmp_path, monkeypatch
):
    posted = []

    class Hook(BaseHTTPRequestHandler):
        def do_POST(self):
            assert self.headers["Authorization"] == "Basic YTpi"
            posted.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(500 if len(posted) == 1 else 204)
            self.end_headers()

    monkeypatch.chdir(tmp_path)
    (odd := tmp_path / "$(touch hacked).mp4").symlink_to(video)
    with HTTPServer(("127.0.0.1", 0), Hook) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        hook = f"http://a:b@127.0.0.1:{server.server_port}/secret"
        command = 'echo "$EDGECLS_LABEL $EDGECLS_INPUT" >> log'
        try:
            cli("predict", model_file, odd.name, "--webhook", hook, "--on-change", command)
        finally:
            server.shutdown()
    assert [(each["label"], each["frame"]) for each in posted] == [
        ("blue", 0),
        ("green", 8),
        ("red", 16),
    ]
    assert (tmp_path / "log").read_text().splitlines() == [f"{n} {odd.name}" for n in LABELS[::8]]
    assert not (tmp_path / "hacked").exists()


@pytest.mark.parametrize("label", ["../up", "/etc", "..", "a\\..\\b", "x" * 300])
def test_a_label_never_leads_out_of_the_folder(label, frames, tmp_path):
    assert (
        Collection(tmp_path / "in", 1).add(frames[0], label).resolve().parents[1] == tmp_path / "in"
    )


def test_capture_adds_photos_that_training_can_read(cli, video, tmp_path):
    cli("capture", video, "--label", "a", "--out", tmp_path, "--count", 3)
    cli("capture", video, "--label", "a", "--out", tmp_path, "--fps", 1)
    assert "edgecls train" in cli("capture", video, "--label", "b c", "--out", tmp_path).stderr
    assert edgecls.check(tmp_path).classes == {"a": 5, "b c": 24}
    cli("capture", video, "--label", "../a", "--out", tmp_path, status=2)


def test_a_recording_is_not_read_far_ahead(frames, tmp_path):
    (tmp_path / "long.mjpeg").write_bytes(b"".join(frames) * 50)
    with open_stream(tmp_path / "long.mjpeg") as stream:
        waiting = [(frame.index, len(stream._waiting)) for frame in stream]
    assert [index for index, _ in waiting] == list(range(1200))
    assert max(count for _, count in waiting) <= 256


@pytest.mark.parametrize("source", ["file", "stdin"])
def test_a_cameras_note_after_each_frame_hides_none(source, cli, model_file, frames, tmp_path):
    (path := tmp_path / "a.mjpeg").write_bytes(b"dhav\x59\x19\x01\0".join([*frames[:10], b""]))
    given = path if source == "file" else "-"
    lines = records(cli("predict", model_file, given, "--json", stdin=path.read_bytes()))
    assert [line["label"] for line in lines] == LABELS[:10]


@pytest.mark.parametrize("name", ["hlg.mov", "pq.mov"])
def test_hdr_video_gives_the_pixels_of_an_ordinary_one(name, faults):
    hdr, sdr = (
        [frame.picture for frame in open_stream(faults / "video" / each)]
        for each in (name, "sdr.mp4")
    )
    assert distance(hdr, sdr).mean() < 4


@pytest.mark.parametrize("codec", ["mjpeg", "mpeg4"])
@pytest.mark.parametrize("degrees", [0, 90, 180, -90])
@pytest.mark.parametrize("mirrored", [False, True])
def test_a_video_is_turned_and_mirrored_as_it_says(codec, degrees, mirrored, tmp_path):
    stored = pattern(64, 48)
    with av.open(tmp_path / "a.mov", "w") as file:
        track = file.add_stream(codec, 10, width=64, height=48, bit_rate=5_000_000)
        track.codec_context.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        track.set_display_rotation(degrees, hflip=mirrored)
        for frame in [av.VideoFrame.from_ndarray(stored) for _ in range(2)] + [None]:
            file.mux(track.encode(frame))
    expected = np.rot90(stored, degrees // 90)[:, :: -1 if mirrored else 1]
    shown = [preprocess(f.picture, InputSpec(8, 8, 3)) for f in open_stream(tmp_path / "a.mov")]
    assert distance(shown, [preprocess(expected, InputSpec(8, 8, 3))] * 2).mean() < 6


def test_a_whole_video_may_start_at_any_time(video, ffmpeg, tmp_path):
    ffmpeg("-i", video, "-c", "copy", "-output_ts_offset", 100, tmp_path / "late.mkv")
    assert len(list(open_stream(tmp_path / "late.mkv"))) == 24
