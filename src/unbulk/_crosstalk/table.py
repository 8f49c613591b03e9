"""Turn profiles into the flat table of crosstalk scores."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from unbulk._core.blocks import map_items
from unbulk._crosstalk.score import complex_expression, direction_scores, directions
from unbulk._stats.bootstrap import interval, spread

if TYPE_CHECKING:
    from collections.abc import Sequence

    from unbulk._crosstalk.pairs import Pairs

KIND = "crosstalk"
MOST_ROWS = 30_000_000
_LABELS = ("ligand", "receptor", "source", "target", "group", "ligand_complex", "receptor_complex")
_CHUNK_VALUES = 500_000
_DRAWS_FOR_SD = 250
# A reference errs by a factor, and by about this many CPM in a gene that it hardly saw.
_REFERENCE_FLOOR = 1.0


@dataclass(frozen=True)
class Profiles:
    """Genes x groups x columns means; the last column is normal tissue if `has_normal`, and NaN for a group with none.

    `draws` adds an axis, `detected` is genes x groups, and `notes` holds arrays like `means` to report for each gene.
    `reference_sd`, genes x columns, is the error of the means' logarithms that no resampling of the samples shows.
    """

    groups: list[str]
    columns: list[str]
    has_normal: bool
    means: np.ndarray
    draws: np.ndarray
    detected: np.ndarray
    n_patients: np.ndarray
    notes: dict[str, np.ndarray] = field(default_factory=dict)
    reference_sd: np.ndarray | None = None


def score_table(
    pairs: Pairs, means: np.ndarray, labels: Sequence[str], columns: list[str], has_normal: bool
) -> pd.DataFrame:
    """Score labels x genes x columns means: a row for each label, pair and direction, in that order.

    A label whose normal column is NaN has no normal term: its normal rows are NaN, and the rest sum to 1.
    """
    senders, receivers = directions(len(columns) - has_normal, has_normal=has_normal)
    shape = (len(labels), len(pairs.table), len(senders))
    require_rows(*shape)
    ligand, receptor = complex_expression(means, pairs.ligands), complex_expression(means, pairs.receptors)
    scores = direction_scores(ligand, receptor, has_normal=has_normal)
    label, pair, direction = np.indices(shape).reshape(3, -1)
    names, parts = pairs.table.astype("str"), pd.array(columns, dtype="str")
    table = pd.DataFrame(
        {
            "ligand": names["ligand"].array.take(pair),
            "receptor": names["receptor"].array.take(pair),
            "source": parts.take(senders[direction]),
            "target": parts.take(receivers[direction]),
            "group": pd.array(list(labels), dtype="str").take(label),
            "rc": scores.ravel(),
            "ligand_means": ligand[..., senders].ravel(),
            "receptor_means": receptor[..., receivers].ravel(),
        }
    )
    table.insert(6, "magnitude", np.sqrt(table["ligand_means"] * table["receptor_means"]))
    return table.assign(ligand_complex=table["ligand"], receptor_complex=table["receptor"])


def compact(table: pd.DataFrame) -> pd.DataFrame:
    """Shrink a table for storage: labels become categories, and all numbers but the score single precision."""
    kinds = dict.fromkeys(table.select_dtypes("float").columns.drop("rc"), "float32")
    return table.astype(kinds | dict.fromkeys(_LABELS, "category"))


def expanded(table: pd.DataFrame) -> pd.DataFrame:
    """Undo `compact`. Users join and compare the labels as text, which categories refuse."""
    table = table.astype(dict.fromkeys(table.select_dtypes("float").columns, float))
    labels = {name: table[name].astype("category").cat for name in _LABELS}
    return table.assign(
        **{name: label.categories.astype("str").array.take(label.codes) for name, label in labels.items()},
        rc_lower=np.minimum(table["rc_lower"], table["rc"]),  # rounding may have carried a bound past its score
        rc_upper=np.maximum(table["rc_upper"], table["rc"]),
    )


def require_rows(n_labels: int, n_pairs: int, n_directions: int) -> None:
    """Refuse a table that would not fit in memory."""
    if n_labels * n_pairs * n_directions > MOST_ROWS:
        raise ValueError(
            f"{n_labels:,} groups or samples x {n_pairs:,} pairs x {n_directions:,} directions is over the limit of "
            f"{MOST_ROWS:,} rows. Pass fewer `pairs`, or take fewer groups, samples or types."
        )


def group_table(
    pairs: Pairs, profiles: Profiles, min_detected: float, level: float, rng: np.random.Generator, n_jobs: int | None
) -> pd.DataFrame:
    """Score each group, with intervals, the expression filters and the profiles' notes."""
    table = score_table(pairs, profiles.means.swapaxes(0, 1), profiles.groups, profiles.columns, profiles.has_normal)
    senders, receivers = directions(len(profiles.columns) - profiles.has_normal, has_normal=profiles.has_normal)
    n_groups, n_pairs = len(profiles.groups), len(pairs.table)
    scores = table["rc"].to_numpy().reshape(n_groups, n_pairs, -1)
    step = max(1, _CHUNK_VALUES // (len(senders) * max(profiles.draws.shape[-1], 1)))
    chunks = [(group, slice(start, start + step)) for group in range(n_groups) for start in range(0, n_pairs, step)]
    factors = None
    if profiles.reference_sd is not None:
        deviates = rng.standard_normal((*profiles.reference_sd.shape, profiles.draws.shape[-1]), np.float32)
        factors = np.exp(deviates * profiles.reference_sd[..., None].astype(np.float32))
    summaries = map_items(partial(_summarise, pairs, profiles, factors, scores, level), chunks, n_jobs=n_jobs)
    for position, name, column in zip(
        (6, 7, 8), ("rc_sd", "rc_lower", "rc_upper"), np.hstack(list(summaries)), strict=True
    ):
        table.insert(position, name, column)

    passes = profiles.detected > min_detected
    has_fit = ~np.isnan(profiles.means[..., 0]).all(axis=0)
    filters = {"expressed": passes, "expressed_across": passes[:, has_fit].mean(axis=1, keepdims=True) >= 0.5}
    for name, genes in filters.items():
        both = genes[pairs.ligands].all(axis=1) & genes[pairs.receptors].all(axis=1)
        table[name] = np.broadcast_to(both.T[..., None], scores.shape).ravel()
    for name, values in profiles.notes.items():
        # A complex is as doubtful as its most doubtful subunit: the least reliable, or any that is held at zero.
        worst = np.max if values.dtype == bool else np.min
        for side, subunits, parts in (("ligand", pairs.ligands, senders), ("receptor", pairs.receptors, receivers)):
            table[f"{side}_{name}"] = worst(values[subunits], axis=1).swapaxes(0, 1)[..., parts].ravel()
    return table


def _summarise(
    pairs: Pairs,
    profiles: Profiles,
    factors: np.ndarray | None,
    scores: np.ndarray,
    level: float,
    chunk: tuple[int, slice],
) -> np.ndarray:
    """Return the SD and the bounds of some pairs' scores in one group, as three rows.

    The bounds also hold the reference's error, drawn as `factors`. The SD does not, as all groups share that error.
    """
    group, span = chunk
    estimate, n_patients = scores[group, span], int(profiles.n_patients[group])
    if n_patients < 3 or not profiles.draws.shape[-1]:
        return np.full((3, estimate.size), np.nan)

    def scored(ligand: np.ndarray, receptor: np.ndarray) -> np.ndarray:
        sides = (side.min(axis=1).swapaxes(1, 2) for side in (ligand, receptor))
        draws = np.ascontiguousarray(direction_scores(*sides, has_normal=profiles.has_normal).swapaxes(1, 2))
        np.copyto(
            draws, estimate[..., None], where=np.isnan(draws)
        )  # a draw in which nothing is expressed has no score
        return draws

    genes = pairs.ligands[span], pairs.receptors[span]
    drawn = [profiles.draws[side, group] for side in genes]
    if factors is None:
        sd = spread(draws := scored(*drawn))
    else:
        sd = spread(scored(*(side[..., :_DRAWS_FOR_SD] for side in drawn)))
        erred = (
            (side + _REFERENCE_FLOOR) * factors[own] - _REFERENCE_FLOOR for side, own in zip(drawn, genes, strict=True)
        )
        draws = scored(*(side.clip(min=0) for side in erred))
    lower, upper = interval(draws, level, n_patients, 2)
    return np.stack([sd, np.minimum(lower, estimate), np.maximum(upper, estimate).clip(max=1)]).reshape(3, -1)
