from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Service:
    """The flags of `edgecls serve`."""

    host: str = "127.0.0.1"
    port: int = 8000
    token: str | None = None
    allowed_hosts: tuple[str, ...] = ()
    max_body_mb: float = 32
    queue: int = 128
    min_score: float = 0.0
    camera: str | None = None
    fps: float | None = None
    smooth: int = 1
    loading: dict[str, Any] = field(default_factory=dict)  # the keywords of `edgecls.load`
