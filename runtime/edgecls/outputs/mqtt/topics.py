"""The names of the topics, and what Home Assistant's discovery is told of them."""

import hashlib
import json
import re
from typing import Any

from edgecls import __version__
from edgecls.scene import Scene

HOME_ASSISTANT = "homeassistant/status"
ONLINE, OFFLINE = "online", "offline"
UNKNOWN = "None"  # which Home Assistant shows as unknown
VALUES = ("state", "score", "answer", "picture", "availability")  # each region has these topics
_RESERVED = (UNKNOWN, "unknown", "unavailable")
_LONE = "label"  # the name of a lone model's region
_LONGEST_STATE = 255


class Topics:
    def __init__(self, name: str) -> None:
        self._name, self._base = name, f"edgecls/{_slug(name)}"
        self.node = f"edgecls_{_slug(name)}"
        self.availability = f"{self._base}/availability"
        self.all_configs = f"homeassistant/+/{self.node}/+/config"

    def of(self, region: str | None, value: str) -> str:
        return f"{self._base}/{_slug(region or _LONE)}/{value}"

    def region_of(self, config_topic: str) -> str:
        """What the topics of that entity's region start with."""
        return f"{self._base}/{config_topic.split('/')[3].rpartition('-')[0]}"

    def configs(self, scene: Scene) -> dict[str, str]:
        """Three entities for each region, by their topics."""
        configs = {}
        for name, model, *_ in scene.regions:
            slug = _slug(title := name or _LONE)
            available = self.availability, self.of(name, "availability")
            shared = {
                "availability": [{"topic": topic} for topic in available],
                "availability_mode": "all",
                "device": {"identifiers": [self.node], "name": self._name, "model": "edgecls"},
                "origin": {"name": "edgecls", "sw_version": __version__},
            }
            entities: dict[tuple[str, str], dict[str, Any]] = {
                ("sensor", "state"): {
                    "name": title,
                    "device_class": "enum",
                    "options": list(dict.fromkeys(map(state_of, model.task.answers))),
                    "state_topic": self.of(name, "state"),
                    "json_attributes_topic": self.of(name, "answer"),
                },
                ("sensor", "score"): {
                    "name": f"{title} score",
                    "entity_category": "diagnostic",
                    "state_class": "measurement",
                    "state_topic": self.of(name, "score"),
                },
                ("image", "picture"): {
                    "name": f"{title} picture",
                    "content_type": "image/jpeg",
                    "image_topic": self.of(name, "picture"),
                },
            }
            for (platform, kind), own in entities.items():
                config = own | shared | {"unique_id": f"{self.node}/{slug}-{kind}"}
                topic = f"homeassistant/{platform}/{self.node}/{slug}-{kind}/config"
                configs[topic] = json.dumps(config)
        return configs


def state_of(label: str | None) -> str:
    """A label that Home Assistant would take for the lack of one gets a suffix."""
    if label is None:
        return UNKNOWN
    text = label.encode(errors="replace").decode()[:_LONGEST_STATE]
    return f"{text} (label)" if text in _RESERVED or not text else text


def _slug(name: str) -> str:
    """Discovery allows only these characters. The digest keeps altered names apart."""
    slug = re.sub("[^A-Za-z0-9_-]+", "_", name)
    if slug == name:
        return slug
    return f"{slug}_{hashlib.sha256(name.encode(errors='replace')).hexdigest()[:6]}"
