"""Measure stained slides by compartment."""

from __future__ import annotations

from importlib.util import find_spec
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from unbulk._io.qupath import read_measurements
from unbulk._slides.measure import by_region, read_image, read_regions, signals

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    import pandas as pd
    from numpy.typing import ArrayLike

_COLUMNS = ["sample", "region", "compartment", "gene", "value", "weight"]


def measure_slide(
    image: str | PathLike[str] | ArrayLike,
    regions: str | PathLike[str] | ArrayLike | Mapping[str, ArrayLike],
    stains: str | Mapping[str, str | Sequence[float] | int],
    *,
    labels: Mapping[int, str] | None = None,
    downsample: float = 1.0,
    dot_diameter: float | None = None,
    dot_threshold: float | None = None,
    counterstain: str | Sequence[float] = "hematoxylin",
    white: ArrayLike | None = None,
    sample: str | None = None,
) -> pd.DataFrame:
    """Measure an antibody's intensity, or count RNA-ISH dots, in the marked regions of one image.

    A brightfield image is separated into its stains by colour deconvolution. The regions are yours: nothing is
    segmented. This needs the extra `slides`.

    Parameters
    ----------
    image
        A PNG, JPEG or TIFF file, or an array, of up to 80 million pixels: RGB, or fluorescence channels.
    regions
        A GeoJSON file from QuPath, whose classes are the compartments; a mask for each compartment, as in
        ``{"Tumor": mask}``; or an image of `labels`. Where regions overlap, the smaller one wins.
    stains
        The gene that DAB shows. Or each gene's stain: "DAB", "AEC", "Fast Red", "Fast Blue", a stain vector of optical
        densities in red, green and blue, or the number of a fluorescence channel, from 0.
    labels
        The compartment of each value in an image of labels.
    downsample
        How many times smaller the image is than the slide on which the GeoJSON was drawn.
    dot_diameter
        Count dots of about this width, in pixels, and do not average the stain.
    dot_threshold
        How far a dot must rise above its surroundings. By default an optical density of 0.15, or 2% of a channel's
        range. It must always rise six times the noise.
    counterstain
        "hematoxylin", "methyl green" or a stain vector.
    white
        The red, green and blue of bare glass; pure white by default.
    sample
        The slide's name; by default the file's. Give the bulk sample's, if the slide is from one.

    Returns
    -------
    A row for each region and gene: `sample`, `region`, `compartment`, `gene`, `value`, and the area in pixels as
    `weight`. The value is the mean optical density or fluorescence, or dots per 1,000 pixels, with their number in
    `dots`. Join the slides' tables with `pandas.concat`, and pass them to :func:`unbulk.get.slide_concordance`.

    Examples
    --------
    >>> import numpy as np
    >>> import skimage
    >>> import unbulk as ub
    >>> mask = np.zeros((512, 512), int)
    >>> mask[20:120, 20:120], mask[280:480, 180:240] = 1, 2
    >>> table = ub.pp.measure_slide(skimage.data.immunohistochemistry(), mask, "FHL2", labels={1: "gland", 2: "stroma"})
    >>> table.set_index("compartment")["value"].idxmax()
    'gland'
    """
    if find_spec("skimage") is None:
        raise ImportError('Measuring slides needs the extra "slides": `pip install scikit-image imagecodecs`.')
    if not stains:
        raise ValueError("`stains` must name at least one gene.")
    if not downsample > 0 or not (dot_diameter is None or 1.5 <= dot_diameter <= 50):
        raise ValueError("`downsample` must be positive, and `dot_diameter` between 1.5 and 50 pixels.")
    if dot_threshold is not None and dot_diameter is None:
        raise ValueError("`dot_threshold` is for counting dots. Pass `dot_diameter` too.")
    pixels = read_image(image)
    marked = read_regions(regions, labels, pixels.shape[:2], downsample)
    found = signals(pixels, {stains: "DAB"} if isinstance(stains, str) else stains, counterstain, white)
    table = by_region(found, marked, dot_diameter, dot_threshold)
    if sample is None:
        sample = Path(image).stem.removesuffix(".ome") if isinstance(image, str | PathLike) else "slide"
    return table.assign(sample=str(sample))[_COLUMNS + ["dots"] * (dot_diameter is not None)]


def read_qupath(
    path: str | PathLike[str], measurements: Mapping[str, str], *, compartment_key: str | None = None
) -> pd.DataFrame:
    r"""Read a table of annotations or cells that QuPath has measured, on one slide or many.

    Parameters
    ----------
    path
        The file from QuPath's *Measure > Export measurements*.
    measurements
        Each gene's column, such as ``{"KRT8": "Cell: DAB OD mean"}`` or
        ``{"SFRP1": "Subcellular: DAB: Num spots estimated"}``. An annotation's count, such as "Num Positive", is
        divided by its area.
    compartment_key
        The column of compartments. By default an object's class ("Tumor: Positive" is "Tumor"), or else its parent's.

    Returns
    -------
    The table of :func:`measure_slide`, with a row for each object and gene. `sample` is the image's name without its
    suffix. `weight` is an annotation's area, and 1 for a cell.

    Examples
    --------
    >>> import tempfile
    >>> from pathlib import Path
    >>> import unbulk as ub
    >>> path = Path(tempfile.mkdtemp()) / "measurements.tsv"
    >>> _ = path.write_text("Image\tClassification\tDAB: Mean\nT1.svs\tTumor: Positive\t0.6\nT1.svs\tStroma\t0.1\n")
    >>> ub.pp.read_qupath(path, {"KRT8": "DAB: Mean"})
      sample  region compartment  gene  value  weight
    0     T1       1       Tumor  KRT8    0.6     1.0
    1     T1       2      Stroma  KRT8    0.1     1.0
    """
    if isinstance(measurements, str) or not measurements:
        raise ValueError("`measurements` must give each gene's column, as in {'KRT8': 'Cell: DAB OD mean'}.")
    return read_measurements(path, measurements, compartment_key)[_COLUMNS]
