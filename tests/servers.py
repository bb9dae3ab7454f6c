"""A real RTSP server and a real MQTT broker, which a test can stop and start again."""

import getpass
import subprocess
import threading
import time
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from processes import free_port, is_listening, program, running, wait_for


class RtspServer:
    """It serves `address` within each `with`, and loops the `video` there.

    Without a video, `camera` is a pipe for JPEG frames at 10 a second.
    """

    def __init__(self, video, folder, transport="tcp", more=""):
        self._video, self._transport, self._port = video, transport, free_port()
        self._config, self._log = folder / "mediamtx.yml", folder / "mediamtx.log"
        self.address = f"rtsp://127.0.0.1:{self._port}/camera"
        off = "".join(f"{name}: no\n" for name in ("rtmp", "hls", "webrtc", "srt"))
        self._config.write_text(
            f"logLevel: info\nrtspAddress: 127.0.0.1:{self._port}\n"
            f"rtspTransports: [{transport}]\n{off}{more}"
            "paths:\n  camera:\n"
        )

    def __enter__(self):
        with ExitStack() as stack, self._log.open("w") as log:
            stack.enter_context(running(program("mediamtx"), self._config, stdout=log))
            wait_for(lambda: is_listening(self._port))
            sender = running(*self._ffmpeg(), stdin=subprocess.PIPE, bufsize=0)
            self.camera = stack.enter_context(sender).stdin
            wait_for(lambda: not self._video or self.is_publishing())
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def is_publishing(self):
        return "is publishing" in self._log.read_text()

    def _ffmpeg(self):
        source = ["-nostdin", "-re", "-stream_loop", -1, "-i", self._video, "-c", "copy"]
        if not self._video:
            source = ["-probesize", 32, "-f", "mjpeg", "-framerate", 10, "-i", "-", "-g", 5]
            source += ["-pix_fmt", "yuv420p", "-preset", "ultrafast", "-tune", "zerolatency"]
        sent = ["-f", "rtsp", "-rtsp_transport", self._transport, self.address]
        return program("ffmpeg"), "-v", "fatal", *source, *sent


class Message(NamedTuple):
    topic: str
    payload: bytes
    retained: bool
    time: float


class Mosquitto:
    """It keeps nothing over a restart. `heard` is everything that a subscriber has been sent."""

    def __init__(self, folder, more=""):
        self.port, self.heard, self._stack = free_port(), [], ExitStack()
        self.address, self._config = f"mqtt://127.0.0.1:{self.port}", folder / "mosquitto.conf"
        self._config.write_text(
            f"user {getpass.getuser()}\nper_listener_settings true\nlog_dest none\n"
            f"set_tcp_nodelay true\nlistener {self.port} 127.0.0.1\nallow_anonymous true\n{more}"
        )

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        self.process = self._stack.enter_context(
            running(program("mosquitto"), "-c", self._config, stderr=subprocess.DEVNULL)
        )
        wait_for(lambda: is_listening(self.port))
        self.client = self._stack.enter_context(self._subscriber(self.heard))

    def stop(self):
        self._stack.close()

    def payloads(self, topic):
        return [each.payload.decode() for each in self.heard if each.topic == topic]

    def last(self, topic):
        return [None, *self.payloads(topic)][-1]

    def retained(self):
        """What a new subscriber is given."""
        with self._subscriber(heard := []) as client:
            client.publish("done")
            wait_for(lambda: any(each.topic == "done" for each in heard))
        return {each.topic: each.payload for each in heard if each.retained}

    @contextmanager
    def _subscriber(self, heard):
        client, subscribed = Client(CallbackAPIVersion.VERSION2), threading.Event()
        client.on_subscribe = lambda *_: subscribed.set()
        client.on_message = lambda _, __, m: heard.append(
            Message(m.topic, m.payload, m.retain, time.monotonic())
        )
        client.connect("127.0.0.1", self.port)
        client.subscribe("#")
        client.loop_start()
        assert subscribed.wait(30)
        try:
            yield client
        finally:
            client.disconnect()
            client.loop_stop()
