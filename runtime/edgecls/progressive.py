"""Skipping the part of a progressive JPEG that an eighth-scale decode has no use for."""

import re

_PROGRESSIVE_FRAME, _SCAN, _END = 0xC2, 0xDA, 0xD9
_NEXT_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7]")


def without_fine_detail(jpeg: bytes) -> bytes:
    """The file without its later scans of brightness detail. Any other file comes back as it is.

    At an eighth of the size, a pixel is its block's mean, so the pixels stay the same and decoding
    takes half as long. The first such scan stays, or libjpeg would smooth the means.
    """
    brightness, detail_scans, position = None, [], 2
    while (header := jpeg[position : position + 11])[1:2] != bytes([_END]):
        if len(header) < 11 or header[0] != 0xFF:
            return jpeg
        end = position + 2 + int.from_bytes(header[2:4])
        if header[1] == _PROGRESSIVE_FRAME:
            brightness = header[10]
        elif header[1] == _SCAN:
            if brightness is None or not (following := _NEXT_MARKER.search(jpeg, end)):
                return jpeg
            end = following.start()
            components, component, first_coefficient = header[4], header[5], header[7]
            if components == 1 and component == brightness and first_coefficient > 0:
                detail_scans.append((position, end))
        position = end
    edges = [0, *(edge for scan in detail_scans[1:] for edge in scan), len(jpeg)]
    return b"".join(jpeg[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))
