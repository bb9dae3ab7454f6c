"""Masks of defects, where MVTec AD keeps them: `ground_truth/KIND/NAME_mask.png`."""

from pathlib import Path

from edgecls.datasets.folders import MASKS, entries


def find_masks(pictures: list[Path]) -> list[Path | None]:
    """For pictures in `SPLIT/KIND/`. A mask may also have just its picture's name."""
    by_name: dict[tuple[Path, str], Path] = {}
    for kind in {picture.parent for picture in pictures}:
        if (folder := kind.absolute().parent.parent / MASKS / kind.name).is_dir():
            by_name |= {
                (kind, mask.stem.removesuffix("_mask")): mask for mask in entries(folder)[0]
            }
    return [by_name.get((picture.parent, picture.stem)) for picture in pictures]
