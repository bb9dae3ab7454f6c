import json
import os
import signal
import ssl
import subprocess
import sys
import threading
import time
from contextlib import ExitStack
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from itertools import islice

import pytest

import edgecls
from edgecls.errors import StreamError
from edgecls.streams import Stream, open_stream
from edgecls.streams.readers import mjpeg
from processes import EDGECLS, free_port, running, wait_for
from servers import RtspServer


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


@pytest.mark.slow
def test_rtsp_is_labelled_and_survives_its_servers_restart(video, tmp_path, model_file, caplog):
    server = RtspServer(video, tmp_path)
    sightings = edgecls.watch(
        edgecls.load(model_file), server.address.replace("//", "//me:secret@")
    )
    with server:
        assert {seen.label for seen in islice(sightings, 30)} == {"blue", "green", "red"}
    wait_for(lambda: "Reconnecting" in caplog.text)
    with server:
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


def test_ctrl_c_stops_a_camera_without_alarm(frames, model_file):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    # A shell's background job, which the tests may be, ignores Ctrl-C and passes that on.
    pipes["preexec_fn"] = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with running(*EDGECLS, "predict", model_file, "-", "--live", bufsize=0, **pipes) as process:
        process.stdin.write(frames[0] + frames[1])
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert (process.wait(20), process.stderr.read()) == (1, b"Stopped.\n")


def test_a_video_file_over_http_gives_every_frame_once(http, video):
    assert [frame.index for frame in open_stream(http + video.name)] == list(range(24))


def test_rtsp_from_a_server_that_has_only_udp(video, tmp_path):
    ports = f"rtpAddress: 127.0.0.1:{(rtp := free_port() & ~1)}\nrtcpAddress: 127.0.0.1:{rtp + 1}\n"
    server = RtspServer(video, tmp_path, "udp", ports)
    with server, open_stream(server.address) as stream:
        assert next(iter(stream)).picture.shape == (120, 160, 3)


@pytest.mark.parametrize("scheme", ["https", "rtsps"])
def test_tls_trusts_the_systems_certificates_and_no_others(
    scheme, certificate, video, tmp_path, monkeypatch
):
    with ExitStack() as stack:
        if scheme == "https":
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*certificate)
            handler = partial(SimpleHTTPRequestHandler, directory=video.parent)
            server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), handler))
            server.socket = context.wrap_socket(server.socket, server_side=True)
            threading.Thread(target=server.serve_forever, args=[0.01]).start()
            stack.callback(server.shutdown)
            address = f"https://localhost:{server.server_port}/{video.name}"
        else:
            more = (
                f"rtspEncryption: optional\nrtspsAddress: 127.0.0.1:{(port := free_port())}\n"
                f"rtspServerCert: {certificate[0]}\nrtspServerKey: {certificate[1]}\n"
            )
            stack.enter_context(RtspServer(video, tmp_path, "tcp", more))
            address = f"rtsps://localhost:{port}/camera"
        with pytest.raises(StreamError):
            next(iter(open_stream(address)))
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate[0]))
        with open_stream(address) as stream:
            assert next(iter(stream)).picture.shape == (120, 160, 3)


@pytest.mark.parametrize("path", ["before", "after"])
def test_an_esp32_camera_plays_wherever_it_puts_its_boundary(path, faults, photo):
    camera = sys.executable, faults / "cameras/esp32_camera.py", photo
    with running(*camera, stdout=subprocess.PIPE, text=True) as server:
        address = f"{server.stdout.readline().strip()}/{path}"
        with open_stream(address) as stream:
            assert {frame.picture for frame in islice(stream, 3)} == {photo.read_bytes()}


def test_a_web_page_is_no_camera(http):
    with pytest.raises(StreamError, match="no frames"):
        list(open_stream(http))
