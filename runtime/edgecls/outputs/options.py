from dataclasses import dataclass

from edgecls.errors import OptionError


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class OutputOptions:
    """Which frames are labelled, and where the answers go: the flags with these names."""

    fps: float | None = None
    smooth: int = 1
    min_score: float = 0.0
    json: bool = False
    csv: bool = False
    top: int | None = None
    changes: bool = False
    on_change: str | None = None
    webhook: str | None = None
    save: str | None = None
    save_limit: float = 500  # MB
    heatmaps: str | None = None

    def __post_init__(self) -> None:
        if self.json and self.csv:
            raise OptionError("Choose one of --json and --csv.")
        if self.webhook and not self.webhook.startswith(("http://", "https://")):
            raise OptionError("--webhook takes an http:// or https:// address.")

    @property
    def text(self) -> bool:
        return not (self.json or self.csv)

    @property
    def labels_listed(self) -> int:
        return self.top or (5 if self.json else 1)
