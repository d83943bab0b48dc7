"""Recognises an image or a PDF by its first bytes, and refuses one that no provider would take."""

import re
import struct
from io import BufferedReader

from pycoded.errors import ToolError
from pycoded.messages import Media

MAX_IMAGE_BYTES = 3_750_000  # 5 MB as base64, the lowest of the providers' limits
MAX_PDF_BYTES = 10_000_000
LONGEST_SIDE = 8000  # pixels; Anthropic's limit
_SIGNATURE_BYTES = 12
_SIGNATURE = re.compile(
    rb"(?P<png>\x89PNG\r\n\x1a\n)|(?P<jpeg>\xff\xd8\xff)|(?P<gif>GIF8[79]a)|(?P<webp>RIFF.{4}WEBP)|(?P<pdf>%PDF-\d)",
    re.DOTALL,
)
_JPEG_MARKER = re.compile(rb"\xff+(.)", re.DOTALL)
_JPEG_FRAMES = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}  # the three others in that range start tables


def read_media(file: BufferedReader, size: int) -> Media | None:
    """None for any other kind of file, of which nothing is then consumed."""
    if not (signature := _SIGNATURE.match(file.peek(_SIGNATURE_BYTES))):
        return None
    if signature["pdf"]:
        check_size(size, MAX_PDF_BYTES)
        return Media("application/pdf", file.read(MAX_PDF_BYTES))
    check_size(size, MAX_IMAGE_BYTES)
    image = Media(f"image/{signature.lastgroup}", file.read(MAX_IMAGE_BYTES))
    if (sides := dimensions(image)) and not 0 < min(sides) <= max(sides) <= LONGEST_SIDE:
        problem = f"it is {sides[0]:,} by {sides[1]:,} pixels, and each side must have 1 to {LONGEST_SIDE:,}."
        raise ToolError(f"{problem} Crop it or scale it.")
    return image


def check_size(size: int, limit: int) -> None:
    if size > limit:
        raise ToolError(f"it has {size:,} bytes, and the limit is {limit:,}.")


def dimensions(image: Media) -> tuple[int, ...] | None:
    """The width and height, or None if the header does not give them. The provider then judges the image."""
    data = image.data
    try:
        match image.media_type, data[12:16]:
            case "image/png", b"IHDR":
                return struct.unpack_from(">II", data, 16)
            case "image/gif", _:
                return struct.unpack_from("<HH", data, 6)
            case "image/jpeg", _:
                return _jpeg_dimensions(data)
            case "image/webp", b"VP8 ":
                return tuple(side & 0x3FFF for side in struct.unpack_from("<HH", data, 26))
            case "image/webp", b"VP8L":
                (bits,) = struct.unpack_from("<I", data, 21)
                return (bits & 0x3FFF) + 1, (bits >> 14 & 0x3FFF) + 1
            case "image/webp", b"VP8X":
                return tuple(int.from_bytes(side, "little") + 1 for side in struct.unpack_from("3s3s", data, 24))
    except struct.error:
        pass
    return None


def _jpeg_dimensions(data: bytes) -> tuple[int, int] | None:
    """Steps from segment to segment, since the one with the camera's data holds a thumbnail with its own frame."""
    position = 2
    while marker := _JPEG_MARKER.match(data, position):
        length, height, width = struct.unpack_from(">HxHH", data, marker.end())
        if marker[1][0] in _JPEG_FRAMES:
            return width, height
        position = marker.end() + length
    return None
