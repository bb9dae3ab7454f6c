from dataclasses import dataclass
from typing import Any

from edgecls.errors import OptionError
from edgecls.streams.limits import check_ranges

PATHS = ("save", "heatmaps", "mqtt_ca")
PEM = "-----BEGIN CERTIFICATE-----"
ACTIONS = ("on_change", "webhook", "mqtt", "save", "heatmaps")
FOR_STREAMS = ("fps", "smooth", "hold", "always_run", "changes", "on_change", "webhook", "mqtt")


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class OutputOptions:
    """Which frames are labelled, and where the answers go: the flags and keys with these names."""

    fps: float | None = None
    smooth: int = 1
    hold: float | None = None
    always_run: bool = False
    min_score: float = 0.0
    json: bool = False
    csv: bool = False
    top: int | None = None
    changes: bool = False
    on_change: str | None = None
    webhook: str | None = None
    mqtt: str | None = None
    mqtt_name: str | None = None
    mqtt_ca: str | None = None
    save: str | None = None
    save_limit: float = 500  # MB
    heatmaps: str | None = None

    def __post_init__(self) -> None:
        check_ranges(**vars(self))
        if self.json and self.csv:
            raise OptionError("Choose one of --json and --csv.")
        if self.webhook and not self.webhook.startswith(("http://", "https://")):
            raise OptionError("webhook takes an http:// or https:// address.")
        if self.mqtt and not self.mqtt.startswith(("mqtt://", "mqtts://")):
            raise OptionError("mqtt takes an address such as mqtt://HOST, or mqtts://HOST for TLS.")
        if self.mqtt_ca and self.mqtt and not self.mqtt.startswith("mqtts://"):
            raise OptionError("A certificate is for TLS, so mqtt must start with mqtts://.")

    @property
    def text(self) -> bool:
        return not (self.json or self.csv)

    @property
    def labels_listed(self) -> int:
        return self.top or (5 if self.json else 1)

    @property
    def watching(self) -> dict[str, Any]:
        """The keywords of a `Watcher`."""
        own = {name: getattr(self, name) for name in ("fps", "smooth", "hold", "always_run")}
        return own | {"steady": bool(self.mqtt)}
