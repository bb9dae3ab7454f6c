"""MQTT: each region's state, announced so that Home Assistant finds it."""

import json
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from edgecls.errors import require_extra
from edgecls.outputs import Send, Setting
from edgecls.outputs.mqtt.topics import (
    HOME_ASSISTANT,
    OFFLINE,
    ONLINE,
    UNKNOWN,
    VALUES,
    Topics,
    state_of,
)
from edgecls.preprocessing.decode import encode
from edgecls.preprocessing.resize import view
from edgecls.streams.sighting import UNAVAILABLE, NoAnswer, Sighting

if TYPE_CHECKING:
    from edgecls.outputs.mqtt.broker import Broker

_LONGEST_SIDE = 640
_SECONDS_BETWEEN_SCORES = 10  # Home Assistant records each one


@contextmanager
def open_mqtt(setting: Setting) -> Iterator[Send]:
    require_extra("mqtt", "MQTT", "paho")
    from edgecls.outputs.mqtt.broker import Broker

    scene, host = setting.scene(), socket.gethostname().partition(".")[0]
    topics = Topics(
        setting.options.mqtt_name or (host if scene.lone else f"{host}-{scene.path.stem}")
    )
    broker = Broker(setting, topics.node, will=(topics.availability, OFFLINE))
    device = _Device(setting, topics, broker)
    broker.listen({HOME_ASSISTANT: device.greet, topics.all_configs: device.remove_if_gone})
    with broker:
        yield device.send


class _Device:
    def __init__(self, setting: Setting, topics: Topics, broker: "Broker") -> None:
        self._setting, self._topics, self._broker = setting, topics, broker
        self._configs: dict[str, str] = {}
        self._scored: dict[str | None, float] = {}
        self._announce()
        setting.on_new_scene.append(self._announce)
        broker.set(topics.availability, ONLINE)

    def send(self, seen: Sighting) -> None:
        if seen.changed:
            if seen.frame and not seen.is_live:
                self._broker.wait_for_first_try()  # or a short recording would be over by then
            self._change(seen)
        elif seen.frame and not seen.repeated:
            since = seen.frame.arrived - self._scored.get(seen.region, 0)
            if since >= _SECONDS_BETWEEN_SCORES:
                self._score(seen)

    def greet(self, _: str, payload: bytes, retained: bool) -> None:
        if payload == ONLINE.encode() and not retained:
            self._broker.repeat(self._configs)

    def remove_if_gone(self, topic: str, payload: bytes, _: bool) -> None:
        """The broker still holds the regions of an earlier scene with this name."""
        if payload and topic not in self._configs:
            self._remove(topic)

    def _announce(self) -> None:
        scene = self._setting.scene()
        before, self._configs = self._configs, self._topics.configs(scene)
        for topic in before.keys() - self._configs.keys():
            self._remove(topic)
        for name, model, *_ in scene.regions:
            state = self._broker.get(self._topics.of(name, "state"))
            if state not in (UNKNOWN, *map(state_of, model.task.answers)):
                self._broker.set(self._topics.of(name, "availability"), OFFLINE)
                if state:
                    self._broker.set(self._topics.of(name, "state"), UNKNOWN)
        for topic, config in self._configs.items():
            self._broker.set(topic, config)

    def _remove(self, config_topic: str) -> None:
        self._broker.clear(config_topic)
        region = self._topics.region_of(config_topic)
        if all(self._topics.region_of(each) != region for each in self._configs):
            for value in VALUES:
                self._broker.clear(f"{region}/{value}")

    def _change(self, seen: Sighting) -> None:
        def publish(value: str, payload: str | bytes) -> None:
            self._broker.set(self._topics.of(seen.region, value), payload)

        if seen.result is UNAVAILABLE or not seen.frame:
            publish("availability", OFFLINE)
            return
        # An automation that the state sets off may want the rest, so that goes first.
        spec = self._setting.scene().models_for(seen.frame.picture)[seen.region].manifest.input
        publish("picture", encode(view(seen.frame.picture, spec, _LONGEST_SIDE), "JPEG"))
        publish("answer", json.dumps(seen.result.to_json(self._setting.options.labels_listed)))
        self._score(seen)
        publish("state", state_of(seen.label))
        publish("availability", ONLINE)

    def _score(self, seen: Sighting) -> None:
        self._scored[seen.region] = seen.frame.arrived if seen.frame else 0
        score = UNKNOWN if isinstance(seen.result, NoAnswer) else f"{seen.result.score:.2g}"
        self._broker.set(self._topics.of(seen.region, "score"), score)
