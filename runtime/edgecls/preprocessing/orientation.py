"""Which way up a picture goes, and which part of it a model sees.

Turns are EXIF orientations, 1 to 8. They are put off until the picture is small, so a crop has to
be found in the pixels as they are stored.
"""

from edgecls.preprocessing.spec import Crop

_A_QUARTER_TURN_ON = {1: 6, 6: 3, 3: 8, 8: 1, 2: 7, 7: 4, 4: 5, 5: 2}
# An orientation over 4 swaps the axes. These then mirror the result.
_MIRRORED_ACROSS = (2, 3, 6, 7)
_MIRRORED_DOWN = (3, 4, 7, 8)


def rotated(orientation: int, degrees: int) -> int:
    """The one turn that equals `orientation` and then `degrees` clockwise."""
    for _ in range(degrees // 90):
        orientation = _A_QUARTER_TURN_ON[orientation]
    return orientation


def turned_crop(crop: Crop, degrees: int) -> Crop:
    """The same part of a picture, after the picture is turned clockwise."""
    for _ in range(degrees % 360 // 90):
        left, top, width, height = crop
        crop = max(0, 1 - top - height), left, height, width
    return crop


def stored_region(crop: Crop, orientation: int, height: int, width: int) -> tuple[slice, slice]:
    """The rows and columns of a stored picture that become `crop` once it is turned."""
    swapped = orientation > 4
    across = _span(*crop[::2], height if swapped else width, orientation in _MIRRORED_ACROSS)
    down = _span(*crop[1::2], width if swapped else height, orientation in _MIRRORED_DOWN)
    return (across, down) if swapped else (down, across)


def _span(start: float, size: float, length: int, mirrored: bool) -> slice:
    first = min(int(start * length + 0.5), length - 1)
    end = max(int((start + size) * length + 0.5), first + 1)
    return slice(length - end, length - first) if mirrored else slice(first, end)
