"""Images from a NumPy .npz file, or from a folder of pictures with a subfolder for each class."""

import os
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fairloop.arrays import Array
from fairloop.errors import InputError, listing
from fairloop.learners.cfa.inputs import check_size

# isort: split
from PIL import Image, ImageMode, ImageOps

_ENDINGS = {".bmp", ".gif", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"}
_FORMATS = ["BMP", "GIF", "JPEG", "PNG", "TIFF", "WEBP"]
_LONGEST_SIDE = 64


@dataclass(frozen=True)
class Images:
    pixels: Array  # channels before height and width
    labels: Array | None
    names: list[str]


def holds_images(path: str | os.PathLike[str]) -> bool:
    return Path(path).is_dir() or Path(path).suffix.lower() == ".npz"


def read_images(path: str | os.PathLike[str], shape: tuple[int, ...] | None = None, size: int | None = None) -> Images:
    """Read a folder of pictures with a subfolder for each class, or a .npz file with `images` and `labels`.

    Args:
        path: The folder or the file.
        shape: The shape to scale pictures to; else the first one's.
        size: The long side of that shape; else at most 64 pixels.

    Returns:
        The `pixels`, with channels before height and width, and their `labels` and `names`.

    Example:
        >>> np.savez("digits.npz", images=np.zeros((3, 8, 8), np.uint8), labels=[0, 1, 1])
        >>> read_images("digits.npz").labels.tolist()
        [0, 1, 1]
    """
    return _read_folder(Path(path), shape, size) if Path(path).is_dir() else _read_arrays(Path(path))


def _read_arrays(path: Path) -> Images:
    try:
        with zipfile.ZipFile(path) as archive:
            check_size([sum(entry.file_size for entry in archive.infolist()) // 8])
        with np.load(path, allow_pickle=False) as arrays:
            if "images" not in arrays:
                raise InputError(f"{path.name} holds {listing(arrays)}. Name its arrays 'images' and 'labels'.")
            pixels, labels = np.asarray(arrays["images"]), arrays.get("labels")
    except InputError:
        raise
    except (OSError, ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"Cannot read {path.name}: {error}. Give a folder of pictures, or a .npz file.") from None
    if pixels.ndim < 2:
        raise InputError(f"'images' in {path.name} has the shape {pixels.shape}. Give one image to a row.")
    if pixels.ndim == 4 and pixels.shape[3] <= 4 < pixels.shape[1]:
        pixels = pixels.transpose(0, 3, 1, 2)
    if labels is not None and labels.shape == (len(pixels), 1):
        labels = labels[:, 0]
    return Images(pixels, labels, [str(row) for row in range(len(pixels))])


def _read_folder(folder: Path, shape: tuple[int, ...] | None, size: int | None) -> Images:
    found = (path.relative_to(folder) for path in folder.rglob("*") if path.suffix.lower() in _ENDINGS)
    names = sorted(name for name in found if not any(part.startswith(".") for part in name.parts))
    if not names:
        raise InputError(
            f"{folder} holds no pictures. Put {listing(sorted(_ENDINGS))} files in a subfolder for each class."
        )
    shape = shape or _natural_shape([folder / name for name in names], size)
    if shape[:-2] not in ((), (1,), (3,)) or len(shape) < 2:
        raise InputError(f"The model reads inputs of shape {shape}, which no picture has. Give a .npz file.")
    check_size([len(names), *shape])
    pixels = np.stack([_pixels(folder / name, shape) for name in names])
    shown = [os.fsencode(name.as_posix()).decode(errors="replace") for name in names]
    labels = np.array([name.partition("/")[0] if "/" in name else "" for name in shown])
    return Images(pixels, labels if any(labels) else None, shown)


def _natural_shape(paths: list[Path], size: int | None) -> tuple[int, ...]:
    width, height = _upright(paths[0]).size
    scale = (size or min(_LONGEST_SIDE, max(width, height))) / max(width, height)
    is_grey = all(map(_is_grey, paths))
    return 1 if is_grey else 3, max(1, round(height * scale)), max(1, round(width * scale))


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        with Image.open(path, formats=_FORMATS) as picture:
            yield picture
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"Cannot read the picture {path}: {error}. Replace it, or take it out.") from None


def _is_grey(path: Path) -> bool:
    with _opened(path) as picture:  # reads only the header
        return ImageMode.getmode(picture.mode).basemode == "L"


def _upright(path: Path) -> Image.Image:
    with _opened(path) as picture:
        upright = ImageOps.exif_transpose(picture)
    if upright.mode.startswith("I;16"):  # converting would clip it at 255
        return Image.fromarray((np.asarray(upright) >> 8).astype(np.uint8))
    if upright.mode in ("I", "F"):
        raise InputError(f"{path} has 32-bit pixels of no known range. Scale them to 0 to 1, and give a .npz file.")
    return upright


def _pixels(path: Path, shape: tuple[int, ...]) -> Array:
    picture = _upright(path).convert("RGB" if shape[:-2] == (3,) else "L").resize((shape[-1], shape[-2]))
    return np.atleast_3d(np.asarray(picture)).transpose(2, 0, 1).reshape(shape)
