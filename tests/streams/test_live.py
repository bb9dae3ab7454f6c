import json
import os
import subprocess
import threading
import time
from contextlib import ExitStack
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from itertools import islice

import pytest

import edgecls
from edgecls.errors import StreamError
from edgecls.stream_names import without_secrets
from edgecls.streams import Stream, mjpeg, open_stream
from processes import EDGECLS, free_port, is_listening, program, running, wait_for


def test_a_slow_reader_always_gets_the_newest_frame_of_a_paced_pipe(frames):
    reading, writing = (
        os.fdopen(end, mode, 0) for end, mode in zip(os.pipe(), ("rb", "wb"), strict=True)
    )
    with reading, writing, Stream("-", partial(mjpeg.read_pipe, reading, None), False) as stream:
        taken, sent = iter(stream), 0
        for burst in 12, 3, 1, 7:  # the frames that come during one inference
            for _ in range(burst):
                time.sleep(0.02)
                writing.write(frames[sent % 24])
                sent += 1
            wait_for(lambda sent=sent: stream._count == sent)
            assert next(taken).index == sent - 1


def test_the_command_answers_each_frame_as_it_comes(model_file, frames):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with running(*EDGECLS, "predict", model_file, "-", "--json", **pipes) as process:
        for frame, label in zip(frames[::8], ["blue", "green", "red"], strict=True):
            process.stdin.write(frame)
            assert json.loads(process.stdout.readline())["label"] == label
        process.stdin.close()
        assert process.wait(20) == 0


@pytest.fixture
def rtsp(video, tmp_path):
    """An address, and a function that serves it until the stack that it returns is closed."""
    port = free_port()
    off = "".join(f"{name}: no\n" for name in ("rtmp", "hls", "webrtc", "srt"))
    (config := tmp_path / "mediamtx.yml").write_text(
        f"logLevel: info\nrtspAddress: 127.0.0.1:{port}\nrtspTransports: [tcp]\n{off}"
        "paths:\n  camera:\n"
    )
    address = f"rtsp://127.0.0.1:{port}/camera"

    def start():
        stack = ExitStack()
        server = stack.enter_context(running(program("mediamtx"), config, stdout=subprocess.PIPE))
        wait_for(lambda: is_listening(port))
        looped = ["-v", "fatal", "-re", "-stream_loop", -1, "-i", video, "-c", "copy"]
        sent = ["-f", "rtsp", "-rtsp_transport", "tcp", address]
        stack.enter_context(running(program("ffmpeg"), "-nostdin", *looped, *sent))
        next(line for line in server.stdout if b"is publishing" in line)
        return stack

    return address, start


def test_rtsp_is_labelled_and_survives_its_servers_restart(rtsp, model_file, caplog):
    address, start = rtsp
    sightings = edgecls.watch(edgecls.load(model_file), address.replace("//", "//me:secret@"))
    with start():
        assert {seen.label for seen in islice(sightings, 30)} == {"blue", "green", "red"}
    wait_for(lambda: "Reconnecting" in caplog.text)
    with start():
        assert all(seen.frame.live for seen in islice(sightings, 10))
    sightings.close()
    assert "secret" not in caplog.text


def test_an_address_that_never_answers_is_an_error_without_its_password():
    with pytest.raises(StreamError, match=r"Cannot read rtsp://127.0.0.1:\d+: Connection refused"):
        list(open_stream(f"rtsp://me:secret@127.0.0.1:{free_port()}/a?key=secret"))


@pytest.fixture
def http(video, frames):
    class Handler(SimpleHTTPRequestHandler):
        def do_GET(self):
            if self.path != "/live":
                return super().do_GET()
            self.send_response(200)
            self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
            self.end_headers()
            for frame in frames:
                head = (
                    f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {len(frame)}\r\n\r\n"
                )
                self.wfile.write(head.encode() + frame + b"\r\n")
                time.sleep(0.02)
            return None

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=video.parent)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


def test_http_mjpeg_is_live_and_keeps_its_bytes(http, frames):
    with open_stream(http + "live") as stream:
        taken = list(islice(stream, 30))  # more than one connection gives
    assert all(frame.live and frame.picture in frames for frame in taken)


def test_a_video_file_over_http_gives_every_frame_once(http, video):
    assert [frame.index for frame in open_stream(http + video.name)] == list(range(24))


@pytest.mark.parametrize(
    "rest",
    [
        "me:my secret@cam/1",
        "cam/user=me&password=secret",
        "cam?u=me@a.org&p=secret",
        "cam:secret/@x",
    ],
)
def test_no_part_of_an_address_that_may_be_secret_is_shown(rest):
    assert without_secrets(f"rtsp://{rest}") == "rtsp://cam"
