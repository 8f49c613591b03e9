"""From an image and its regions to a table of measurements."""

from __future__ import annotations

from collections.abc import Mapping
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from unbulk._core.inputs import preview
from unbulk._core.log import warn
from unbulk._io.qupath import read_outlines
from unbulk._io.tables import existing_file
from unbulk._io.text import file_type
from unbulk._slides.dots import find_dots
from unbulk._slides.regions import Regions, from_labels, from_masks, from_outlines
from unbulk._slides.stains import Chromogen, stain_amount, unmixing

if TYPE_CHECKING:
    from collections.abc import Iterator

    from numpy.typing import ArrayLike

type Stain = Chromogen | int

MAX_PIXELS = 80_000_000
_FAINTEST_DOT = 0.15  # in optical density
_FAINTEST_GLOW = 0.02  # of a fluorescence channel's range
_DARKEST_BRIGHTFIELD = 0.25  # of white, for the brightest twentieth of the pixels
_STRIP_ROWS = 256
_TIFF = (".tif", ".tiff", ".qptiff", ".svs", ".ndpi")


def read_image(image: str | PathLike[str] | ArrayLike) -> np.ndarray:
    """Return rows x columns x channels."""
    pixels = np.atleast_3d(np.squeeze(_pixels(image, colours=True)))
    if pixels.ndim != 3:
        raise ValueError(f"The image must be one plane, with or without channels, but has the shape {pixels.shape}.")
    _require_small(pixels.shape)
    if pixels.dtype.kind == "f" and not np.isfinite(pixels).all():
        raise ValueError("The image holds NaN or infinite values. Fill them, and leave them out of the regions.")
    return np.moveaxis(pixels, 0, -1) if pixels.shape[0] < min(pixels.shape[1:]) else pixels


def read_regions(regions: Any, labels: Mapping[int, str] | None, shape: tuple[int, ...], downsample: float) -> Regions:
    """Read GeoJSON, masks by compartment, or an image of labels."""
    if isinstance(regions, str | PathLike):
        path = existing_file(regions)
        if file_type(path) in (".geojson", ".json"):
            return from_outlines(read_outlines(path), shape, downsample)
    elif isinstance(regions, Mapping):
        return from_masks({name: _pixels(mask, colours=False) for name, mask in regions.items()}, shape)
    return from_labels(_pixels(regions, colours=False), labels, shape)


def signals(
    image: np.ndarray, stains: Mapping[str, Stain], counterstain: Chromogen, white: ArrayLike | None
) -> Iterator[tuple[str, np.ndarray, float]]:
    """Yield each gene, its signal in each pixel, and the height under which a dot is too faint."""
    channels = {gene: int(stain) for gene, stain in stains.items() if isinstance(stain, int | np.integer)}
    if channels and len(channels) < len(stains):
        raise ValueError("`stains` must be all chromogens or all fluorescence channels.")
    for gene, channel in channels.items():
        if not 0 <= channel < image.shape[2]:
            raise ValueError(f"The image has the channels 0 to {image.shape[2] - 1}, but {gene!r} names {channel}.")
        signal = image[..., channel].astype(np.float32)
        yield gene, signal, _FAINTEST_GLOW * float(np.ptp(signal))
    if not channels:
        full = _white(image, white)
        for gene, weights in zip(stains, unmixing(list(stains.values()), counterstain), strict=True):  # type: ignore[arg-type]
            yield gene, stain_amount(image, weights, full), _FAINTEST_DOT


def by_region(
    found: Iterator[tuple[str, np.ndarray, float]], regions: Regions, diameter: float | None, threshold: float | None
) -> pd.DataFrame:
    """Average each signal in each region or, given their diameter, count its dots."""
    size = len(regions.compartments) + 1
    areas = _sums(regions.labels, None, size)
    table = pd.DataFrame({"region": np.arange(1, size), "compartment": regions.compartments, "weight": areas})
    # QuPath marks with a star the classes that are to be ignored.
    counted = (table["compartment"] != "") & ~table["compartment"].str.endswith("*")
    if not areas[counted].any():
        raise ValueError("No classified region covers a pixel of the image. Check `labels`, or the regions' classes.")
    if empty := set(table["compartment"][counted]) - set(table["compartment"][areas > 0]):
        warn(f"No pixel of the image is in {preview(sorted(empty))}.")
    tables = []
    for gene, signal, faintest in found:
        if diameter is None:
            own = table.assign(gene=gene, value=_sums(regions.labels, signal, size) / np.maximum(areas, 1))
        else:
            peaks, counts = find_dots(signal, diameter, faintest if threshold is None else threshold)
            dots = np.bincount(regions.labels[tuple(peaks.T)], counts, size)[1:]
            own = table.assign(gene=gene, value=1000 * dots / np.maximum(areas, 1), dots=dots)
        tables.append(own[counted & (areas > 0)])
    return pd.concat(tables, ignore_index=True)


def _sums(labels: np.ndarray, signal: np.ndarray | None, size: int) -> np.ndarray:
    """Add up by strips, since `bincount` copies its input in double precision."""
    strips = [slice(start, start + _STRIP_ROWS) for start in range(0, len(labels), _STRIP_ROWS)]
    sums = [np.bincount(labels[s].ravel(), None if signal is None else signal[s].ravel(), size) for s in strips]
    return np.sum(sums, axis=0)[1:]


def _white(image: np.ndarray, given: ArrayLike | None) -> np.ndarray:
    if image.shape[2] not in (3, 4):
        raise ValueError(
            f"Chromogens need an RGB image, but this has {image.shape[2]} channel(s). For fluorescence, give each "
            "gene's channel, as in `stains={'KRT8': 0}`."
        )
    top = image[..., :3].max()
    white = np.asarray(next((full for full in (1, 255) if top <= full), 65535) if given is None else given, float)
    if white.shape not in ((), (3,)) or not (white > 0).all():
        raise ValueError(f"`white` must be the red, green and blue of bare glass, not {given!r}.")
    if np.quantile(image[::7, ::7, :3].min(axis=2), 0.95) < _DARKEST_BRIGHTFIELD * white.min():
        raise ValueError(
            "The image is too dark to be brightfield. For fluorescence, give each gene's channel, as in "
            "`stains={'KRT8': 0}`. Otherwise pass the colour of bare glass as `white=`."
        )
    return np.broadcast_to(white, 3)


def _pixels(source: str | PathLike[str] | ArrayLike, *, colours: bool) -> np.ndarray:
    """Read an image, after a look at its size. One with a palette gives its colours, or else their indices."""
    if not isinstance(source, str | PathLike):
        return np.asarray(source)
    from PIL import Image
    from tifffile import TiffFile, TiffFileError

    path = existing_file(source)
    try:
        if path.suffix.lower() in _TIFF:
            with TiffFile(path) as tiff:
                _require_small(tiff.series[0].shape)
                return tiff.asarray()
        with Image.open(path) as opened:
            _require_small(opened.size)
            return np.asarray(opened.convert("RGB") if colours and opened.mode in ("P", "CMYK") else opened)
    except (OSError, TiffFileError, Image.DecompressionBombError) as error:
        raise ValueError(f"{path} could not be read as an image ({error}). Export it as PNG or TIFF.") from error


def _require_small(shape: tuple[int, ...]) -> None:
    if np.prod(sorted(shape)[-2:], dtype=float) > MAX_PIXELS:
        raise ValueError(
            f"The image has the shape {shape}, and the limit is {MAX_PIXELS // 10**6} million pixels. Export it "
            "smaller and pass `downsample=`, or measure it in QuPath and use `pp.read_qupath`."
        )
