from dataclasses import dataclass, field
from typing import Any

from edgecls.errors import OptionError
from edgecls.outputs import OUTPUTS
from edgecls.outputs.options import OutputOptions


@dataclass(frozen=True, kw_only=True)
class Service(OutputOptions):
    """The flags of `edgecls serve`. Its outputs are for its camera's answers."""

    host: str = "127.0.0.1"
    port: int = 8000
    token: str | None = None
    allowed_hosts: tuple[str, ...] = ()
    max_body_mb: float = 32
    queue: int = 128
    camera: str | None = None
    loading: dict[str, Any] = field(default_factory=dict)  # the keywords of `edgecls.load`

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.camera and (asked := [name for name in OUTPUTS if getattr(self, name)]):
            flag = "changes" if asked[0] == "text" else asked[0].replace("_", "-")
            raise OptionError(f"--{flag} is for a camera's answers. Add --camera.")

    @property
    def text(self) -> bool:
        """A line for every frame would fill the log."""
        return super().text and self.changes
