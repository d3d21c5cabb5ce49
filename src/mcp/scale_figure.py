"""Runs in a jail, and scales down the image on stdin until it fits. The arguments are OUTPUT, MAX_PIXELS, MAX_BYTES."""

import io
import sys
from pathlib import Path

from PIL import Image

# The jail's memory limit guards against decompression bombs, and Pillow's own limit would refuse honest figures.
Image.MAX_IMAGE_PIXELS = None


def encode(image: Image.Image, image_format: str) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, image_format, quality=85)
    return buffer.getvalue()


def fit(original: bytes, max_pixels: int, max_bytes: int) -> bytes:
    image = Image.open(io.BytesIO(original), formats=["PNG", "JPEG"])
    if max(image.size) <= max_pixels and len(original) <= max_bytes:
        image.load()  # A model API refuses the whole turn if an image is damaged.
        return original
    # PNG keeps a chart's lines sharp. JPEG is far smaller for a photograph or a dense plot.
    formats = ["PNG", "JPEG"] if image.format == "PNG" else ["JPEG"]
    # Pillow scales other modes by dropping pixels, which loses thin lines.
    colour = image if image.mode in ("RGB", "RGBA") else image.convert("RGBA")
    colour.thumbnail((max_pixels, max_pixels))
    opaque = Image.alpha_composite(Image.new("RGBA", colour.size, "white"), colour.convert("RGBA")).convert("RGB")
    while True:
        for image_format in formats:
            if len(encoded := encode(opaque, image_format)) <= max_bytes:
                return encoded
        side = max(opaque.size) * 3 // 4
        opaque.thumbnail((side, side))


output = Path(sys.argv[1])
output.parent.mkdir(exist_ok=True)
try:
    output.write_bytes(fit(sys.stdin.buffer.read(), int(sys.argv[2]), int(sys.argv[3])))
except (OSError, SyntaxError, ValueError):
    sys.exit()  # Leaving no output tells the caller that the image is damaged.
