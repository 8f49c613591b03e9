"""Each sample's role in the fit, and whether purity can carry a regression."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from unbulk._core.inputs import preview
from unbulk._core.log import warn
from unbulk._tumeric.fit import FEWEST_SAMPLES, LEAST_SPREAD
from unbulk._tumeric.shares import LEAST_RELIABILITY, reliability

if TYPE_CHECKING:
    from collections.abc import Mapping


CONVERGED, NORMAL_SAMPLE, NORMAL_BARCODE = "converged", "normal sample", "barcode of normal tissue"
NORMAL_LABEL = "labelled as normal tissue"
WHOLE_COHORT = "all"
# Groups' scores are compared, so none may rest on the normal tissue of one or two patients.
FEWEST_NORMALS = 3
# An end point more than this many standard deviations from the mean purity is a far extrapolation.
_FAR = 8.0


@dataclass(frozen=True)
class Tumours:
    """Each sample's role. `purity` is folds x samples, with the purity itself first, and `folds` is each gene's row.

    `noise` is the variance of the error that flattens a slope. `members` and `normals` list rows for the whole
    cohort, then for each group. Where there are anchored `shares`, folds x samples, they take the place of purity,
    and `atlas_unit` is what the atlases' 1 per million comes to in this cohort.
    """

    status: np.ndarray
    purity: np.ndarray
    folds: np.ndarray
    noise: np.ndarray
    is_rna_share: bool
    from_rna: bool
    patients: np.ndarray
    groups: list[str]
    members: list[np.ndarray]
    normals: list[np.ndarray]
    shares: np.ndarray | None = None
    atlas_unit: float | None = None

    def obstacle(self, rows: np.ndarray) -> str:
        """Say why these tumours cannot be fitted; empty if they can."""
        purity, n_patients = self.purity[0, rows], len(np.unique(self.patients[rows]))
        if n_patients < FEWEST_SAMPLES:
            counted = "sample" if n_patients == len(rows) else "patient"
            needed = f"{FEWEST_SAMPLES}" + " (`patient_key=False` counts samples)" * (counted == "patient")
            return f"too few samples: {n_patients} {counted}(s) with a purity, where a fit needs {needed}"
        if np.ptp(purity) < 1e-9:
            return f"purity is constant at {purity[0]:.3g}, so there is no slope to fit"
        if self.purity[:, rows].std(axis=1).min() < LEAST_SPREAD:
            return (
                f"the range of purity, {purity.min():.3g} to {purity.max():.3g} (SD {purity.std():.2g}), "
                "is too narrow to extrapolate to 0 and 1"
            )
        return ""


def check_design(tumours: Tumours, params: Mapping[str, Any]) -> None:
    """Refuse a cohort that cannot be fitted, and warn of groups that cannot."""
    key = params["purity_key"]
    cohort, *obstacles = map(tumours.obstacle, tumours.members)
    if cohort:
        raise ValueError(
            f"Cannot regress on obs[{key!r}]: {cohort}. `tl.tumeric` needs a cohort of tumours that differ in purity; "
            "with a single-cell reference, `tl.prism` takes even one sample."
        )
    unfit = [f"{group!r}: {obstacle}" for group, obstacle in zip(tumours.groups, obstacles, strict=True) if obstacle]
    if unfit:
        reasons = "; ".join(unfit[:5]) + (f"; and {len(unfit) - 5} more" if len(unfit) > 5 else "")
        if all(obstacles):
            raise ValueError(f"No group of obs[{params['groupby']!r}] can be fitted. {reasons}. Merge small groups.")
        warn(f"Some groups cannot be fitted, and their means are NaN. {reasons}. Merge small groups.")


def warn_if_shaky(tumours: Tumours, key: str) -> None:
    """Warn of far extrapolations, and of purities that are mostly error."""
    far, noisy = [], []
    for name, rows in zip([WHOLE_COHORT, *tumours.groups], tumours.members, strict=True):
        purity = tumours.purity[0, rows]
        if not tumours.obstacle(rows):
            if max(purity.mean(), 1 - purity.mean()) > _FAR * purity.std():
                far.append(f"{name}: {purity.min():.2f} to {purity.max():.2f}")
            if tumours.shares is None and reliability(purity, tumours.noise[rows]) < LEAST_RELIABILITY:
                noisy.append(name)
    if far:
        warn(
            f"The range of purity is narrow ({preview(far, 5)}), so pure stroma or pure cancer is a far extrapolation. "
            "Read the intervals, not only the means."
        )
    if noisy:
        warn(
            f"In {preview(noisy, 5)}, the error of obs[{key!r}] is over two thirds of its variance. Only that much is "
            "corrected, so cancer and stroma may look too alike."
        )
