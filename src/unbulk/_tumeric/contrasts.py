"""Test the ends of TUMERIC's lines between groups, for the contrasts of genes and of crosstalk alike."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from unbulk._core.inputs import require_known
from unbulk._stats.bootstrap import compare

if TYPE_CHECKING:
    from collections.abc import Collection, Mapping, Sequence

    from unbulk._core.decomposition import Decomposition

_LEVEL_FLOOR = 0.05


def line_ends(fit: Decomposition, means: np.ndarray, free: np.ndarray, free_sd: np.ndarray) -> dict[str, Any]:
    """Gather what a test needs, ready to be stored. Arrays are cohorts x genes x parts, the whole one first."""
    cohorts = fit.uns["cohorts"]
    ends = {"free": free, "free_sd": free_sd, "n_patients": cohorts["n_patients"].to_numpy()}
    ends["leverages"] = cohorts[[f"{part}_leverage" for part in fit.parts]].to_numpy()
    if fit.params["model"] != "paper" and not fit.params["signed"]:
        shares = cohorts[["cancer_share"]].to_numpy()
        ends["levels"] = shares * means[..., 0] + (1 - shares) * means[..., 1]
    return ends


def compare_ends(ends: Mapping[str, Any], groups: np.ndarray, *, n_draws: int, level: float) -> dict[str, np.ndarray]:
    """Test the first of `groups`, which are positions among the fit's, against the others: genes x parts, flattened."""
    rows = np.append(0, groups + 1)
    free, sd = (ends[name][rows].reshape(len(rows), -1) for name in ("free", "free_sd"))
    leverages, cohort_unit = np.tile(ends["leverages"][rows], ends["free"].shape[1]), None
    if "levels" in ends:
        # On the linear scale, a group in which the gene is higher also varies more.
        levels = ends["levels"][rows].repeat(2, axis=1)
        leverages = leverages * (levels + _LEVEL_FLOOR * levels[1:].mean(axis=0))
        with np.errstate(invalid="ignore", divide="ignore"):
            cohort_unit = sd[0] ** 2 / leverages[0]
    return compare(
        free[1:],
        sd[1:],
        leverages[1:],
        ends["n_patients"][rows[1:]],
        n_draws=n_draws,
        level=level,
        extrapolated=True,
        cohort_unit=cohort_unit,
    )


def compared_groups(
    group: str, reference: str | Sequence[str], groups: Sequence[str], *, fitted: Collection[str]
) -> list[str]:
    """List the group of interest, then those that it is compared with."""
    if len(groups) < 2:
        raise ValueError("There are no groups to compare. Fit again with `groupby=`.")
    others = [str(name) for name in ([reference] if np.ndim(reference) == 0 else reference)]
    if others == ["rest"] and "rest" not in groups:
        others = [name for name in groups if name != str(group) and name in fitted]
    for name in [str(group), *others]:
        require_known(name, groups, "group")
        if name not in fitted:
            raise ValueError(f"Group {name!r} has no fit: it had too few samples, or too narrow a range of purity.")
    if not others or str(group) in others:
        raise ValueError(f"`reference` must name other fitted groups than {str(group)!r}.")
    return [str(group), *dict.fromkeys(others)]
