"""A connection that keeps a broker's retained messages equal to ours."""

import math
import ssl
import sys
import threading
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from time import monotonic
from typing import Any
from urllib.parse import unquote, urlsplit

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from edgecls.errors import EdgeclsError, OptionError
from edgecls.outputs import Setting
from edgecls.outputs.options import PEM
from edgecls.system.passwords import well_formed, without_secrets
from edgecls.system.terminal import say

Listener = Callable[
    [str, bytes, bool], None
]  # takes a topic, a payload, and whether it is retained

_KEEPALIVE_SECONDS, _LONGEST_RETRY, _PATIENCE = 20, 5, 5.0
_SOON = 10  # seconds
_PORTS = {"mqtt": 1883, "mqtts": 8883}


class Broker:
    """While it is away, nothing is queued and nothing waits. It gets every topic on its return."""

    def __init__(self, setting: Setting, client_id: str, will: tuple[str, str]) -> None:
        address = str(setting.options.mqtt)
        self._name, self._problems, self._will = without_secrets(address), setting.problems, will
        self._retained: dict[str, str | bytes] = {}
        self._listeners: Mapping[str, Listener] = {}
        self._lock, self._tried = threading.RLock(), threading.Event()
        self._connected = self._was_reached = self._closing = False
        self._hung_up = -math.inf
        # With a fixed id, a new connection ends the old one, whose will cannot then come late.
        self._client = client = Client(CallbackAPIVersion.VERSION2, client_id)
        parts = urlsplit(well_formed(address))
        try:
            host = str(parts.hostname).encode("idna").decode()
            port = parts.port or _PORTS[parts.scheme]
        except ValueError as error:
            raise OptionError(f"{self._name} has no valid host and port.") from error
        if parts.path.strip("/") or parts.query:
            raise OptionError("mqtt takes no path. To name the topics, give --mqtt-name.")
        if parts.username:
            client.username_pw_set(unquote(parts.username), unquote(parts.password or "") or None)
        if parts.scheme == "mqtts":
            client.tls_set_context(_trusting(setting.options.mqtt_ca))
        client.will_set(*will, qos=1, retain=True)
        client.reconnect_delay_set(1, _LONGEST_RETRY)
        client.on_connect, client.on_disconnect = self._on_connect, self._on_disconnect
        client.on_connect_fail = self._on_connect_fail
        client.connect_async(host, port, _KEEPALIVE_SECONDS)

    def __enter__(self) -> "Broker":
        self._client.loop_start()
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if not failure:
            self.wait_for_first_try()
        with self._lock:
            self._closing = True
            farewell = self._connected and self._client.publish(*self._will, qos=1, retain=True)
        if farewell:  # once this is acknowledged, all before it has arrived
            with suppress(RuntimeError):
                farewell.wait_for_publish(_PATIENCE)
        self._client.disconnect()
        self._client.loop_stop()
        if not (self._was_reached or failure):
            raise EdgeclsError(f"Nothing was published to {self._name}, for the reason above.")

    def listen(self, listeners: Mapping[str, Listener]) -> None:
        self._listeners = listeners
        for pattern, listener in listeners.items():
            self._client.message_callback_add(pattern, self._callback(listener))

    def wait_for_first_try(self) -> None:
        self._tried.wait(_PATIENCE)
        self._tried.set()

    def get(self, topic: str) -> str | bytes | None:
        return self._retained.get(topic)

    def set(self, topic: str, payload: str | bytes) -> None:
        with self._lock:
            if self._retained.get(topic) != payload:
                self._retained[topic] = payload
                self.repeat([topic])

    def clear(self, topic: str) -> None:
        self.set(topic, "")

    def repeat(self, topics: Iterable[str]) -> None:
        with self._lock:
            for topic in topics if self._connected else ():
                if topic in self._retained:
                    self._client.publish(topic, self._retained[topic], retain=True)

    def _callback(self, listener: Listener) -> Callable[..., None]:
        return lambda _, __, message: listener(message.topic, message.payload, message.retain)

    def _on_connect(self, client: Client, _: Any, __: Any, reason: Any, ___: Any) -> None:
        if reason.is_failure:
            self._complain(f"refused the connection ({reason}). Check the user and password")
            return
        if self._problems.pop("mqtt", None):
            say(f"Connected to {self._name}.")
        with self._lock:
            self._connected = self._was_reached = True
            # A stale state must be replaced before anybody is told that it is available.
            self.repeat(sorted(self._retained, key=lambda topic: topic.endswith("/availability")))
        client.subscribe([(pattern, 0) for pattern in self._listeners])
        self._tried.set()

    def _on_connect_fail(self, *_: Any) -> None:
        error = sys.exception()  # paho calls this while it handles one
        if isinstance(error, ssl.SSLCertVerificationError):
            self._complain(f"is not trusted ({error.verify_message}). See --mqtt-ca")
        else:
            self._complain(f"cannot be reached ({getattr(error, 'strerror', None) or error})")

    def _on_disconnect(self, *_: Any) -> None:
        with self._lock:
            was_connected, self._connected = self._connected, False
        if was_connected and not self._closing:
            before, self._hung_up = self._hung_up, monotonic()
            again = " again. Does another program have this --mqtt-name? If so, change it"
            self._complain("has hung up" + (again if self._hung_up < before + _SOON else ""))
        elif not (self._closing or "mqtt" in self._problems):
            self._complain("did not answer as an MQTT broker. Check the port, and mqtts:// for TLS")

    def _complain(self, what: str) -> None:
        if self._problems.get("mqtt") != (problem := f"{self._name} {what}."):
            self._problems["mqtt"] = problem
            say(f"{problem} Trying again.")
        self._tried.set()


def _trusting(certificate: str | None) -> ssl.SSLContext:
    """`deploy` gives a board the certificate itself, in place of its path."""
    try:
        if certificate and certificate.startswith(PEM):
            return ssl.create_default_context(cadata=certificate)
        return ssl.create_default_context(cafile=certificate)
    except OSError as error:
        raise OptionError(f"{certificate} is missing, or is not a PEM certificate.") from error
