"""Read what QuPath exports: outlines as GeoJSON, and tables of measurements."""

import json
import re
from collections.abc import Mapping
from functools import reduce
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from unbulk._core.inputs import preview
from unbulk._core.log import logger
from unbulk._core.text import as_text
from unbulk._io.columns import plain_name
from unbulk._io.tables import TextTable, existing_file, read_table
from unbulk._io.text import unpacked

# Classes and parents that say nothing of the compartment.
_UNNAMED = r"(?i)(Positive|Negative|[123]\+|Unclassified|null|Image|Root object.*|Annotation|Path\w+Object)"
_IMAGE_SUFFIX = r"(?i)(\.ome)?\.(svs|ndpi|q?tiff?|czi|vsi|mrxs|scn|bif|lif|nd2|png|jpe?g|dcm|zarr)\b.*"
_AREA = re.compile(r"area(u?m2|px2)?")  # a plain name has lost the micro sign
_TOTAL = re.compile(r"num(?!.*perm?m2|.*perpx).*")


class Outline(NamedTuple):
    """A region's class ("" for none), and its outer edges and holes as points x (x, y)."""

    compartment: str
    rings: list[np.ndarray]


def read_outlines(path: Path) -> list[Outline]:
    """Read the annotations or, in a file that has no classified ones, the cells."""
    source = unpacked(path)
    try:
        content = json.loads(source.read() if hasattr(source, "read") else source.read_bytes())
        features = content if isinstance(content, list) else content.get("features", [content])
        outlines = [(_is_annotation(feature), _outline(feature)) for feature in features]
    except (ValueError, TypeError, AttributeError, KeyError, IndexError) as error:
        raise ValueError(f"{path} is not GeoJSON. In QuPath, use File > Export objects as GeoJSON.") from error
    for wanted in (True, False):
        chosen = [outline for is_annotation, outline in outlines if is_annotation == wanted and outline.rings]
        if named := [outline for outline in chosen if outline.compartment]:
            if len(named) < len(chosen):
                logger.info("Left out %d regions that have no class.", len(chosen) - len(named))
            return named
    raise ValueError(f"{path} holds no area with a class. In QuPath, set each region's class, such as Tumor or Stroma.")


def read_measurements(
    path: str | PathLike[str], columns: Mapping[str, str], compartment_key: str | None
) -> pd.DataFrame:
    """Read a table of annotations or of cells into a row for each object and gene."""
    header = [name for name in TextTable(existing_file(path)).layout.header if name]
    names = {plain_name(name): name for name in reversed(header)}
    wanted = {gene: _column(column, header, path) for gene, column in columns.items()}
    sources = [names[name] for name in ("classification", "class", "parent") if name in names]
    sources = [_column(compartment_key, header, path)] if compartment_key else sources
    if not sources:
        raise ValueError(f"{path} has no column Classification or Parent. Name another in `compartment_key=`.")
    image, area = names.get("image"), next((name for plain, name in names.items() if _AREA.fullmatch(plain)), None)
    table = read_table(path, columns={*wanted.values(), *sources, image, area}.__contains__)
    for name in {*wanted.values(), area} & set(table.select_dtypes(exclude="number").dropna(axis=1, how="all")):
        odd = table[name][pd.to_numeric(table[name], errors="coerce").isna()].dropna()
        raise ValueError(f"{path}, column {name!r}, must hold numbers, but has {preview(odd.unique(), 3)}.")
    compartments = reduce(pd.Series.fillna, (_compartments(table[name]) for name in sources))
    objects = pd.DataFrame({"region": np.arange(1, len(table) + 1), "compartment": compartments})
    stem = existing_file(path).name.partition(".")[0]
    objects["sample"] = stem if image is None else as_text(table[image]).str.replace(_IMAGE_SUFFIX, "", regex=True)
    objects["weight"] = 1.0 if area is None else table[area].astype(float).fillna(1.0)
    pieces = []
    for gene, column in wanted.items():
        values = table[column].astype(float)
        # A count in an annotation grows with its size.
        is_total = area is not None and _TOTAL.fullmatch(plain_name(column))
        pieces.append(objects.assign(gene=gene, value=values / table[area].astype(float) if is_total else values))
    measured = pd.concat(pieces, ignore_index=True).dropna(subset="value")
    named = measured.dropna(subset="compartment")
    if named.empty:
        raise ValueError(f"No object in {path} has both a value and a compartment in {preview(sources)}.")
    if len(named) < len(measured):
        logger.info("Left out %d of %d values, which have no compartment.", len(measured) - len(named), len(measured))
    return named.reset_index(drop=True)


def _is_annotation(feature: Mapping[str, Any]) -> bool:
    properties = feature.get("properties") or {}
    kind = properties.get("objectType") or properties.get("object_type") or feature.get("id")
    return not re.search(r"(?i)cell|detection|tile", str(kind))


def _outline(feature: Mapping[str, Any]) -> Outline:
    properties, geometry = feature.get("properties") or {}, feature["geometry"] or {}
    given = properties.get("classification") or {}
    name = given if isinstance(given, str) else given.get("name") or given.get("names", [None])[0]
    polygons: dict[str, Any] = {"Polygon": [geometry.get("coordinates")], "MultiPolygon": geometry.get("coordinates")}
    edges = [ring for polygon in polygons.get(geometry.get("type", ""), ()) for ring in polygon]
    rings = [np.asarray_chkfinite(ring, float)[:, :2] for ring in edges]
    return Outline(str(name or properties.get("name") or "").partition(":")[0].strip(), rings)


def _compartments(column: pd.Series) -> pd.Series:
    """Reduce "Tumor: Positive" and "Annotation (Tumor)" to "Tumor"."""
    names = as_text(column).str.replace(r"^Annotation \((.*)\)$", r"\1", regex=True)
    names = names.str.replace(r"\s*:.*", "", regex=True)
    return names.mask(names.str.fullmatch(_UNNAMED, na=False) | names.str.endswith("*", na=False))


def _column(name: str, header: list[str], path: object) -> str:
    found = [name] if name in header else [column for column in header if plain_name(column) == plain_name(name)]
    if len(found) != 1:
        words = plain_name(name.replace(":", " ").split()[0]) if name.strip(": ") else ""
        likely = sorted(header, key=lambda column: words not in plain_name(column))
        raise KeyError(f"{path} has no single column {name!r}. It has {preview(likely, 20)}.")
    return found[0]
