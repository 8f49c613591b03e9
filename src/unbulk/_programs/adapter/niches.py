"""Learn niches from a decomposition, find them in any, and store and read them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from unbulk._core.indicator import first_members, indicator
from unbulk._core.inputs import preview
from unbulk._core.log import logger, warn
from unbulk._core.results import result_keys, write_result
from unbulk._io.genes import gene_symbols, locate_genes
from unbulk._programs import constants as c
from unbulk._programs.adapter.names import column_names, numbered
from unbulk._programs.adapter.programs import KIND as PROGRAMS
from unbulk._programs.adapter.programs import read_programs
from unbulk._programs.adapter.rows import read_whole
from unbulk._programs.areas import draw_discs, fit_areas, gene_scores, predict_areas, type_density, weight_found
from unbulk._programs.niches import (
    autocorrelation,
    cluster,
    directions,
    memberships,
    with_neighbours,
)
from unbulk._programs.profiles import Layer, pool_spots
from unbulk._stats.signals import BULK, find_signals

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from anndata import AnnData

    from unbulk._programs.adapter.programs import Programs
    from unbulk._programs.adapter.rows import Rows

KIND = "niches"
TYPE, STATE, PROGRAMME = "type", "state", "programme"
type Scored = Mapping[str, tuple[Programs, np.ndarray]]  # programmes and their scores, by key


@dataclass(frozen=True)
class Niches:
    """Niches, with all that is needed to find them in another object."""

    table: pd.DataFrame  # a row for each niche
    features: pd.DataFrame  # a row for each type, state and programme: its `kind`, `name`, `mean`, `sd` and `weight`
    profiles: np.ndarray  # niches x features: the members' means
    centres: np.ndarray  # niches x features, among directions
    core: float
    variance: float
    in_bulk: Mapping[str, np.ndarray] | None  # for niches of spots, the model of their shares in a bulk sample


def stored_programs(rows: Rows, programs: bool | str | Sequence[str]) -> Scored:
    """Read the programmes that were named, or all that were made from this decomposition."""
    adata = rows.fit.adata
    keys = [programs] if isinstance(programs, str) else programs
    if isinstance(keys, bool):
        keys = [key for key in result_keys(adata, PROGRAMS) if keys and adata.uns[key]["params"]["key"] == rows.fit.key]
    found = {key: read_programs(adata, key)[1:] for key in keys}
    if foreign := [key for key in keys if adata.uns[key]["params"]["key"] != rows.fit.key]:
        raise ValueError(f"The programmes {preview(foreign)} were made from another fit than {rows.fit.key!r}.")
    return {key: (programs, scores.to_numpy()) for key, (programs, scores) in found.items()}


def learn_niches(
    rows: Rows, scored: Scored, *, n: int | None, normal: str | Sequence[bool] | None, rng: np.random.Generator
) -> tuple[Niches, np.ndarray, dict[str, Any]]:
    """Return the niches, each row's memberships, and what the choice of their number rested on."""
    table, taken = _features(rows, scored, within_slides=rows.are_spots), np.flatnonzero(rows.tumours(normal))
    if len(taken) < (needed := max(c.FEWEST_ROWS, 2 * (n or 0))):
        raise ValueError(
            f"Niches need {needed} samples or spots, but there are {len(taken)}. Learn them in a larger object, and "
            "find them here with `tl.project`."
        )
    values, likeness = _neighbourhoods(rows, table.to_numpy()), np.nan
    if rows.graph is not None:
        centred = table[TYPE] - table[TYPE].groupby(rows.libraries).transform("mean")
        likeness = autocorrelation(centred.fillna(0).to_numpy(), rows.graph)
    if likeness < c.LEAST_AUTOCORRELATION:
        warn("Spots do not resemble their neighbours, so these niches are not regions. Check the coordinates.")
    slides = rows.libraries[taken] if rows.are_spots else np.zeros(len(taken), int)
    # A large slide must not decide the niches of all.
    places = pd.Series(rng.random(len(taken))).groupby(slides).rank().to_numpy()
    sample = np.sort(taken[np.argsort(places, kind="stable")[: c.MOST_POINTS]])
    features = table.columns.to_frame(index=False).assign(mean=values[sample].mean(axis=0))
    is_score, sizes = features["kind"] == PROGRAMME, features.groupby("kind")["name"].transform("size")
    features["sd"] = values[sample].std(axis=0) + np.where(is_score, 1e-6, c.LEAST_SD)
    detail = c.SPOT_DETAIL_VARIANCE if rows.are_spots else c.DETAIL_VARIANCE
    features["weight"] = np.where(features["kind"] == TYPE, 1, np.sqrt(np.minimum(detail / sizes, 1)))
    standardised = _standardised(values, features)
    core = c.CORE * float(np.median(np.linalg.norm(standardised[sample], axis=1))) + 1e-6
    points = directions(standardised, core)
    centres, stability, weakest = cluster(points[sample], _units(rows, sample), n, rng)
    labels = memberships(points[taken], centres, 1.0).argmax(axis=1)
    if len(np.unique(labels)) < len(centres):
        raise ValueError(f"The samples have too few different compositions for {len(centres)} niches. Lower `n`.")
    variance = float(np.mean((points[taken] - centres[labels]) ** 2)) + 1e-6
    members = np.eye(len(centres))[labels]
    profiles = members.T @ values[taken] / members.sum(axis=0)[:, None]
    summary = pd.DataFrame({"name": pd.Categorical(_names(profiles, features)), "stability": stability})
    in_bulk = None
    if rows.are_spots:
        summary["n_slides"] = (pd.DataFrame(members).groupby(slides).mean() >= c.RECURRING_SHARE).sum()
        in_bulk = _learn_areas(rows, taken, members, rng)
    logger.info("Found %d niches, with a stability of %.2f to %.2f.", len(centres), stability.min(), stability.max())
    choice = pd.DataFrame({"n": list(weakest), "stability": list(weakest.values())})
    niches = Niches(summary, features, profiles, centres, core, variance, in_bulk)
    return niches, memberships(points, centres, variance), {"choice": choice, "autocorrelation": likeness}


def project_niches(niches: Niches, rows: Rows, scored: Scored, parts: Mapping[str, str]) -> tuple[Niches, np.ndarray]:
    """Find niches in another object, given their programmes' scores there. `parts` must cover their types."""
    features, of_spots = niches.features, niches.in_bulk is not None
    is_type = (features["kind"] == TYPE).to_numpy()
    features = features.assign(
        name=[parts[name] if own else name for name, own in zip(features["name"], is_type, strict=True)]
    )
    table = _features(rows, scored, within_slides=of_spots and rows.are_spots)
    # A type that no sample shows has a share of 0. A state or programme that cannot be measured is at its mean.
    values = table.reindex(columns=pd.MultiIndex.from_frame(features[["kind", "name"]])).to_numpy()
    values = np.where(np.isnan(values), features["mean"].to_numpy() * ~is_type, values)
    totals = values[:, is_type].sum(axis=1, keepdims=True)
    values[:, is_type] /= np.where(totals > 0, totals, np.nan)  # the target may have further parts
    if niches.in_bulk is not None and not rows.are_spots:
        areas = predict_areas(niches.in_bulk, values[:, is_type], _gene_scores(niches.in_bulk, rows))
        return replace(niches, features=features), areas
    points = directions(_standardised(_neighbourhoods(rows, values), features), niches.core)
    return replace(niches, features=features), memberships(points, niches.centres, niches.variance)


def write_niches(
    rows: Rows, key: str, niches: Niches, shares: np.ndarray, method: str, params: Mapping[str, Any], **extra: Any
) -> None:
    """Store each row's niche, and a column of `obs` for its share in each."""
    names = list(niches.table["name"].astype(str))
    codes = np.where(np.isfinite(shares).all(axis=1), np.nan_to_num(shares).argmax(axis=1), -1)
    obs = {"": pd.Categorical.from_codes(codes, names)} | dict(zip(column_names(names), shares.T, strict=True))
    model = vars(niches) | {"features": niches.features.astype({"kind": "category", "name": "category"})}
    params = {**params, "key": rows.fit.key, "library_key": rows.library_key}
    write_result(rows.fit.adata, key, KIND, {**model, **extra, "method": method, "params": params}, obs=obs)


def read_niches(adata: AnnData, key: str | None) -> tuple[str, Niches, pd.DataFrame]:
    """Return the key, the niches, and each row's shares under the names of their columns."""
    key, entry = read_whole(adata, key, KIND)
    model: dict[str, Any] = {name: entry.get(name) for name in Niches.__annotations__}
    niches = Niches(**model | {"features": entry["features"].astype({"kind": "str", "name": "str"})})
    return key, niches, adata.obs[[str(name) for name in entry["slots"]["obs"][1:]]].astype(float)


def _features(rows: Rows, scored: Scored, *, within_slides: bool) -> pd.DataFrame:
    """Describe each row by its types and states, and by each programme's score as far as the row holds its part."""
    shares, names = rows.fit.fractions, rows.fit.adata.obs_names
    tables = {TYPE: shares}
    if "states" in rows.fit.uns:
        # The cancer's states are the reference's patients, and a type's only state is the type.
        owners = rows.fit.states[(states := rows.fit.state_table()).columns]
        tables[STATE] = states.loc[:, owners.duplicated(keep=False) & (owners != rows.fit.malignant)]
    scores = []
    for key, (programs, values) in scored.items():
        table = pd.DataFrame(values, names, [f"{key}: {name}" for name in programs.table["name"]])
        if within_slides:  # what sets a patient apart would give each slide niches of its own
            table -= table.groupby(rows.libraries).transform("mean")
        scores.append(table.fillna(0).mul(np.sqrt(shares[programs.part]), axis=0))
    if scores:
        tables[PROGRAMME] = pd.concat(scores, axis=1)
    return pd.concat(tables, axis=1, names=["kind", "name"])


def _neighbourhoods(rows: Rows, values: np.ndarray) -> np.ndarray:
    return values if rows.graph is None else with_neighbours(values, rows.graph)


def _standardised(values: np.ndarray, features: pd.DataFrame) -> np.ndarray:
    return (values - features["mean"].to_numpy()) * (features["weight"] / features["sd"]).to_numpy()


def _units(rows: Rows, sample: np.ndarray) -> np.ndarray:
    """Code what a half keeps whole: patients, slides, or else tiles, since neighbouring spots share their errors."""
    if not rows.are_spots:
        return rows.patients(sample)
    if len(set(slides := rows.libraries[sample])) >= c.FEWEST_SLIDES:
        return slides
    tiles = np.ceil(4 * pd.DataFrame(rows.coordinates[sample]).groupby(slides).rank(method="first", pct=True))
    return tiles.groupby([slides, *tiles.columns]).ngroup().to_numpy()


def _learn_areas(rows: Rows, taken: np.ndarray, members: np.ndarray, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Sum the `taken` spots into tiles, and learn from the best expressed genes."""
    bulk, reads = find_signals(rows.data, rows.fit.key, mod=rows.mod).bulk.matrix, np.zeros(rows.fit.adata.n_obs)
    layer, symbols = Layer(bulk, np.ones(len(reads)), False, rows.n_jobs), gene_symbols(rows.fit.adata.var)
    reads[taken] = layer.times(np.ones((len(symbols), 1)))[taken, 0]
    # Tiles are of equal area: by reads, sparse stroma would be drawn too seldom, or dropped.
    tiles = pool_spots(np.sign(reads), rows.libraries, rows.coordinates, max(1, len(taken) / c.MOST_TILES))
    in_tile = indicator(tiles[taken], tiles.max() + 1)
    totals = layer.pooled(np.minimum(tiles, 0)).toarray()[0] * ~(rows.is_nuisance | symbols.duplicated(keep=False))
    genes = np.sort(np.argsort(-totals, kind="stable")[: min(c.N_GENES, np.count_nonzero(totals))])
    first, shares = first_members(tiles), rows.fit.fractions.to_numpy()[taken]
    discs = draw_discs(rows.libraries[first], rows.coordinates[first], c.FEWEST_A_DISC * len(first) / len(taken), rng)
    density = type_density(shares, reads[taken], rows.libraries[taken])
    tables = in_tile @ members, in_tile @ (shares * reads[taken, None] / density), layer.pooled(tiles, genes).toarray()
    model = fit_areas(*(discs @ table.astype(np.float32) for table in tables))
    return model | {"density": density, "genes": symbols[genes].to_numpy(object)}


def _gene_scores(model: Mapping[str, np.ndarray], rows: Rows) -> np.ndarray | None:
    """Apply the genes' regression, unless the samples are log ratios or lack most of its genes."""
    signals = find_signals(rows.data, rows.fit.key, mod=rows.mod)
    columns = locate_genes(rows.fit.adata.var.iloc[signals.genes], list(model["genes"]))
    if signals.signed or weight_found(model, columns >= 0) < c.LEAST_FOUND:
        return None
    return signals.apply(BULK, partial(gene_scores, model, columns), n_jobs=rows.n_jobs)


def _names(profiles: np.ndarray, features: pd.DataFrame) -> list[str]:
    """Name each niche after the two types that it is richest in, and a programme that stands out."""
    names = []
    for profile in profiles:
        rich = features.assign(z=(profile - features["mean"]) / features["sd"]).query(f"z > {c.NAMING_SD}")
        types, scores = (
            rich[rich["kind"] == kind].nlargest(most, "z")["name"] for kind, most in ((TYPE, 2), (PROGRAMME, 1))
        )
        names.append(", ".join([" + ".join(types) or "mixed", *(name.partition(": ")[2] for name in scores)]))
    return numbered(names)
