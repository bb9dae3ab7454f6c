"""How a network is fitted."""

import math
from dataclasses import asdict, dataclass, field, replace

from edgecls_train.data.augmentation import Augmentation
from edgecls_train.settings import Settings

_FAST_STEPS = 20


@dataclass(frozen=True)
class Recipe:
    """AdamW, with a warm-up and then a cosine schedule.

    The number of steps suits a network better than a number of epochs does: small data sets need
    more passes, and large ones fewer. So a recipe gives `steps`, and `epochs` follows from them.
    """

    steps: int
    batch_size: int
    learning_rate: float
    relative_steps: bool = False  # the learning rate is a fraction of each filter's size
    weight_decay: float = 0.0
    label_smoothing: float = 0.0
    augmentation: Augmentation = field(default_factory=Augmentation)
    bfloat16: bool = False  # where the CPU has it; it pays for wide convolutions only
    fewest_epochs: int = 5
    most_epochs: int = 200
    epochs: int | None = None

    def adjusted(self, settings: Settings, mirror: bool, variation: Augmentation) -> "Recipe":
        """This recipe with the user's flags applied, over what suits the pictures."""
        given = {name: value for name, value in asdict(settings).items() if value is not None}
        flip = self.augmentation.flip and mirror
        augmentation = replace(
            self.augmentation, flip=flip, light=variation.light, subject=variation.subject
        )
        changes = {name: given[name] for name in given.keys() & asdict(augmentation).keys()}
        if changes.keys() & {"zoom", "shift"}:  # the user has said how far a view may stray
            changes["least_area"] = 1.0
        recipe = replace(self, steps=_FAST_STEPS, fewest_epochs=1) if settings.fast else self
        return replace(
            recipe,
            augmentation=replace(augmentation, **changes),
            **{name: given[name] for name in given.keys() & asdict(self).keys()},
        )

    def longer(self, times: float) -> "Recipe":
        """With about this many times the steps."""

        def scaled(number: int) -> int:
            return max(1, round(number * times))

        return replace(
            self,
            steps=scaled(self.steps),
            fewest_epochs=scaled(self.fewest_epochs),
            most_epochs=scaled(self.most_epochs),
            epochs=self.epochs and scaled(self.epochs),
        )

    def steps_per_epoch(self, pictures: int) -> int:
        return math.ceil(pictures / self.batch_size)

    def epochs_for(self, pictures: int) -> int:
        wanted = round(self.steps / self.steps_per_epoch(pictures))
        return self.epochs or min(max(wanted, self.fewest_epochs), self.most_epochs)
