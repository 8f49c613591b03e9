"""Set `tl.prism` up for spatial spots."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from unbulk._core.inputs import preview
from unbulk._core.log import logger
from unbulk._prism.spots.fit import fit_spots

if TYPE_CHECKING:
    from unbulk._prism.problem import Fit, Problem
    from unbulk._spatial.adapter import Tissue


def fit_tissue(
    problem: Problem, tissue: Tissue, *, smooth: bool, leak: bool, min_counts: float, rng: int | np.random.Generator
) -> tuple[Problem, Fit, dict[str, object]]:
    """Fit the spot model, and return the problem on the fitted types, the fit, and the settings to store."""
    if problem.quantity in ("cpm", "tpm", "fpkm"):
        raise ValueError(
            f"The spot model needs raw counts, but these are {problem.quantity.upper()}: a spot's total says how much "
            "to trust it. Pass `layer=` as the layer of counts."
        )
    reference, fit = fit_spots(
        replace(problem, libraries=tissue.slides),
        tissue.graph,
        smooth=smooth,
        leak=leak,
        min_counts=min_counts,
        rng=rng,
    )
    slides = fit.extra["slides"]
    slides = slides.assign(slide=np.array(tissue.labels)[slides["slide"]])
    if problem.reference.malignant is not None and len(free := slides.loc[~slides["has_cancer"], "slide"]):
        where = f" on slides {preview(free)}" if tissue.library_key else ""
        logger.info("Found no cancer that stands out from the normal types%s.", where)
    params = {"library_key": tissue.library_key, "smooth": smooth, "leak": leak, "min_counts": min_counts}
    return replace(problem, reference=reference), replace(fit, extra={"slides": slides}), dict(params)
