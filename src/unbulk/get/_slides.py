"""Stained slides beside a decomposition's estimates."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from unbulk._core.decomposition import read_decomposition
from unbulk._core.docstrings import shared_parameters
from unbulk._core.inputs import require_choice
from unbulk._slides.adapter import side_by_side
from unbulk._slides.concordance import summarise

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    import pandas as pd

    from unbulk._core.inputs import Data


@shared_parameters
def slide_concordance(
    data: Data,
    slides: pd.DataFrame,
    *,
    by: Literal["gene", "group", "sample"] = "gene",
    parts: Mapping[str, str | Sequence[str]] | None = None,
    key: str | None = None,
    mod: str | None = None,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Set what slides measured in each compartment beside the decomposition's estimates, and say how well they agree.

    Antibodies and slides differ in strength, so each gene's levels become shares: a gene at 0.6 in cancer and 0.2 in
    stroma has the shares 0.75 and 0.25. Where slides have one compartment, its shares are over the groups or samples.

    Parameters
    ----------
    data
        After :func:`unbulk.tl.prism` or :func:`unbulk.tl.tumeric`.
    slides
        From :func:`unbulk.pp.measure_slide` or :func:`unbulk.pp.read_qupath`; or any table of `gene`, `compartment`
        and a linear `value` without background, and perhaps `sample`, `weight` and `group`.
    by
        "gene" compares the mean slide with the cohort's mean profiles, so the slides may be of other patients. "group"
        does so within each group of the fit; a slide's is its `group`, or else its sample's. "sample" compares each
        slide with the bulk sample of its name.
    parts
        Each compartment's part or parts, which are pooled by their shares of the RNA. By default a compartment is the
        part of its name; "Tumor" is the malignant part; and "Stroma" is all that no other compartment has.
    {key: fit}
    {mod}

    Returns
    -------
    Two tables.

    The first has a row for each gene and compartment, and group or sample: `n_slides`, the levels `measured` and
    `estimated`, `measured_share` with its standard error over slides `measured_se`, and `estimated_share`.

    The second has a row for each compartment: the number `n` of shares; `agreement`, how often both sides agree on
    whether it is the highest; `spearman` with its one-sided `pvalue`; and Lin's `concordance`, which is 1 only if the
    shares are equal. The p-value takes the rows as independent, which one gene's samples, or genes of one
    pathway, are not.

    Examples
    --------
    >>> import pandas as pd
    >>> import unbulk as ub
    >>> bulk, _ = ub.datasets.simulated_tumours()
    >>> ub.tl.tumeric(bulk, "dna_purity")
    >>> stained = {"Tumor": [0.7, 0.05, 0.4, 0.1], "Stroma": [0.1, 0.6, 0.2, 0.3]}
    >>> stained = pd.DataFrame(stained).assign(gene=["EPCAM", "COL1A1", "MET", "CD3D"])
    >>> table, summary = ub.get.slide_concordance(bulk, stained.melt("gene", var_name="compartment"))
    >>> float(summary.loc["Tumor", "agreement"])
    1.0
    """
    require_choice(by, ("gene", "group", "sample"), "by")
    table = side_by_side(data, read_decomposition(data, key, mod=mod), slides, by, parts, mod)
    summary = summarise(table)
    return table.drop(columns="unit") if by == "gene" else table.rename(columns={"unit": by}), summary
