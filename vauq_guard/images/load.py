"""Pictures as people bring them, turned into upright 8-bit RGB."""

import functools
import hashlib
import io
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Self, TypeVar

import numpy as np
from PIL import ExifTags, Image, ImageCms, UnidentifiedImageError

from vauq_guard import limits
from vauq_guard.errors import InputError
from vauq_guard.images.metadata import split_metadata

_T = TypeVar("_T")

# A closed list, because some of Pillow's other readers start outside programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "PPM", "AVIF", "HEIF")
_HEIC_BRANDS = (b"ftyphei", b"ftyphev", b"ftypmif1", b"ftypmsf1")
_ROWS_HASHED_AT_ONCE = 256
# By EXIF orientation. Pillow's exif_transpose also rewrites the metadata, which may be broken.
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

# Pillow reads a file on first use, and one image object may come from many threads.
_callers_images = threading.Lock()


@dataclass(frozen=True)
class Picture:
    """A picture within the limits. A file stays encoded until its pixels are needed."""

    digest: str
    name: str = field(compare=False)
    stored_size: tuple[int, int] = field(compare=False)
    """Width and height before any EXIF rotation."""
    content: bytes | Image.Image = field(compare=False, repr=False)

    @classmethod
    def from_bytes(cls, content: bytes, name: str) -> Self:
        check_byte_count(len(content), name)
        size = _read(content, name, lambda image: image.size)
        return cls(hashlib.sha256(content).hexdigest(), name, size, content)

    @classmethod
    def from_image(cls, image: Image.Image, name: str) -> Self:
        _check_size(image, name)
        with _callers_images, _as_input_error(name):
            try:
                clean = _upright_rgb(image).copy()
            except Exception:
                if not (file := getattr(image, "fp", None)) or image.tell():
                    raise
                file.seek(0)  # it is still open, and only its metadata may be at fault
                clean = _read(file.read(), name, _upright_rgb)
        return cls(pixel_digest(clean), name, clean.size, clean)

    def pixels(self) -> Image.Image:
        """The upright RGB picture at full resolution, without metadata. Do not draw on it."""
        if isinstance(self.content, Image.Image):
            return self.content
        return _read(self.content, self.name, _upright_rgb)

    def thumbnail(self, side: int) -> Image.Image:
        """A small copy, for which a large JPEG is not decoded in full."""

        def reduced(image: Image.Image) -> Image.Image:
            image.draft("RGB", (2 * side, 2 * side))
            return _upright_rgb(image)

        stored = self.content
        whole = stored if isinstance(stored, Image.Image) else _read(stored, self.name, reduced)
        size = (max(1, round(edge * side / max(whole.size))) for edge in whole.size)
        return whole.resize((next(size), next(size)), Image.Resampling.BILINEAR, reducing_gap=2)

    def own_pixels(self) -> Image.Image:
        """`pixels`, for someone who may change them."""
        return self.content.copy() if isinstance(self.content, Image.Image) else self.pixels()

    def portable(self) -> tuple[str, bytes]:
        """A media type and bytes that any hosted model reads as the same picture."""
        photo = False
        if isinstance(self.content, bytes):
            kind, plain = _read(self.content, self.name, lambda own: (own.format, _is_plain(own)))
            if kind in ("JPEG", "PNG") and plain:
                return f"image/{kind.lower()}", split_metadata(self.content)[0]
            photo = kind in ("JPEG", "MPO", "HEIF", "AVIF")
        buffer = io.BytesIO()
        self.pixels().save(buffer, "JPEG" if photo else "PNG", quality=95)
        return "image/jpeg" if photo else "image/png", buffer.getvalue()


def pixel_digest(image: Image.Image) -> str:
    """A hash of an RGB picture's content, whatever file it came from."""
    digest = hashlib.sha256(repr(image.size).encode())
    for top in range(0, image.height, _ROWS_HASHED_AT_ONCE):
        bottom = min(top + _ROWS_HASHED_AT_ONCE, image.height)
        digest.update(image.crop((0, top, image.width, bottom)).tobytes())
    return digest.hexdigest()


def check_byte_count(count: int, name: str) -> None:
    if count == 0:
        raise InputError(f"Cannot read {name}: it is empty.")
    if count > limits.MAX_PICTURE_BYTES:
        raise InputError(
            f"Cannot read {name}: it has {count:,} bytes, "
            f"and the limit is {limits.MAX_PICTURE_BYTES // limits.MIB} MiB."
        )


def _check_size(image: Image.Image, name: str) -> None:
    if not 0 < image.width * image.height <= limits.MAX_PIXELS:
        raise InputError(
            f"Cannot read {name}: it has {image.width} x {image.height} pixels, "
            f"and the limit is 1 to {limits.MAX_PIXELS:,}."
        )


@contextmanager
def _as_input_error(name: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise InputError(
            f"Cannot read {name}: it has more pixels than the limit of {limits.MAX_PIXELS:,}."
        ) from error
    except Exception as error:  # decoders raise anything from SyntaxError to struct.error
        raise InputError(f"Cannot read {name}: it is damaged or cut short ({error}).") from error


@functools.cache
def _readable_formats() -> tuple[str, ...]:
    try:
        from pillow_heif import register_heif_opener
    except ImportError:
        pass
    else:
        register_heif_opener()
    Image.init()
    return tuple(name for name in _FORMATS if name in Image.OPEN)


def _read(content: bytes, name: str, use: Callable[[Image.Image], _T]) -> _T:
    """Open a file and use it. If that fails, try once more without its metadata."""
    with _as_input_error(name):
        size = None
        try:
            size = (image := _open(content, name)).size
            return use(image)
        except Exception:
            bare, exif = split_metadata(content)
            if bare == content:
                raise
        image = _open(bare, name)
        if size and sorted(size) != sorted(image.size):  # the budgets counted the first
            raise ValueError("it gives two sizes")
        if exif:
            image.info["exif"] = exif
        return use(image)


def _open(content: bytes, name: str) -> Image.Image:
    """Read the header alone."""
    formats = _readable_formats()
    try:
        image = Image.open(io.BytesIO(content), formats=formats)
    except UnidentifiedImageError:
        if "HEIF" not in formats and content[4:12].startswith(_HEIC_BRANDS):
            cause = "HEIC needs the 'heic' extra. Run: pip install pillow-heif"
        else:
            cause = f"it is damaged, or not a picture in one of {', '.join(formats)}."
        raise InputError(f"Cannot read {name}: {cause}") from None
    _check_size(image, name)
    return image


def _turn(image: Image.Image) -> Image.Transpose | None:
    """What makes it upright. It decodes the picture, since a PNG's EXIF may follow the pixels."""
    image.load()
    with suppress(Exception):  # broken EXIF or XMP says nothing
        return _TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    return None


def _is_plain(image: Image.Image) -> bool:
    return _turn(image) is None and image.mode == "RGB" and not image.has_transparency_data


def _upright_rgb(image: Image.Image) -> Image.Image:
    """It may share its pixels with `image`, which is left as it is."""
    turn = _turn(image)
    image = _to_rgb(image)
    # `_new` lets go of the file as `copy` does, without a second set of pixels.
    image = image._new(image.im) if turn is None else image.transpose(turn)
    image.info = {}
    return image


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):
        image = _to_eight_bits(image)
    elif image.mode == "CMYK" and (profile := image.info.get("icc_profile")):
        # Inks mean little without their profile: the plain formula is only for a broken one.
        with suppress(ImageCms.PyCMSError, TypeError):
            inks, srgb = io.BytesIO(profile), ImageCms.createProfile("sRGB")
            image = ImageCms.profileToProfile(image, inks, srgb, outputMode="RGB") or image
    if image.has_transparency_data:
        layer = image.convert("LA") if image.mode == "La" else image
        layer = layer if layer.mode == "RGBA" else layer.convert("RGBA")
        image = Image.new("RGB", image.size, "white")
        image.paste(layer, mask=layer)
    return image if image.mode == "RGB" else image.convert("RGB")


def _to_eight_bits(image: Image.Image) -> Image.Image:
    """Scale deep grey, which Pillow's own conversion clips to white."""
    values = np.asarray(image)
    if image.mode.startswith("I;16"):
        white = 65535
    else:  # 32-bit modes do not state their range
        ranges = (1, 255, 65535) if image.mode == "F" else (255, 65535)
        white = next((top for top in ranges if values.max() <= top), values.max())
    # 16 bits keep their high byte, as Pillow does for colour.
    scaled = values // 256 if white == 65535 else (values * np.float32(255 / white)).round()
    grey = scaled.clip(0, 255).astype(np.uint8)
    if "transparency" in image.info:
        grey[values == image.info["transparency"]] = 255
    return Image.fromarray(grey)
