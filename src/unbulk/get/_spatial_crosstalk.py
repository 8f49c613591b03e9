"""Spatial crosstalk as tables: the scores, their contrast between regions, and their support for a bulk cohort."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

import numpy as np
import pandas as pd

from unbulk._core.arguments import require_probability
from unbulk._core.decomposition import NORMAL
from unbulk._core.docstrings import shared_parameters
from unbulk._crosstalk.pairs import PAIR, ROW
from unbulk._spatial.adapter.crosstalk import compare_regions, direction_rows, prefix_of_test, read_spatial_crosstalk
from unbulk._stats.fdr import adjust

if TYPE_CHECKING:
    from unbulk._core.inputs import Data
    from unbulk._crosstalk.pairs import PairSource


@shared_parameters
def spatial_crosstalk(
    data: Data,
    *,
    test: Literal["adjusted", "colocalization"] = "adjusted",
    key: str | None = None,
    mod: str | None = None,
) -> pd.DataFrame:
    """Return the neighbourhoods' crosstalk as one flat table, with the best supported pairs first.

    Parameters
    ----------
    data
        Spots after :func:`unbulk.tl.spatial_crosstalk`.
    test
        The test by which the pairs are sorted. The table holds both.
    {key}
    {mod}

    Returns
    -------
    A row for each `ligand`, `receptor`, `source` and `target`.

    `rc`
        The neighbourhoods' mean RC score, weighted by their signal. It sums to 1 over a pair's rows.
    `magnitude`, `ligand_means`, `receptor_means`
        The root of the neighbourhoods' mean ligand x receptor, and each one's CPM in its part.
    `zscore`, `pvalue`, `padj`, `n_slides`
        Do the two genes rise together beyond what the cell types' fractions explain? The test is the same in all of a
        pair's rows, and `n_slides` had enough counts for it.
    `coloc_zscore`, `coloc_pvalue`, `coloc_padj`
        Are the two genes found in the same places, for whatever reason?
    `missing`
        The genes that were not measured. Such a pair's scores are NaN.

    Examples
    --------
    >>> import unbulk as ub
    >>> spots, cells = ub.datasets.simulated_sections(n_sections=1)
    >>> ub.tl.prism(spots, ub.pp.reference(cells, "cell_type", patient_key="patient", malignant="Cancer"))
    >>> ub.tl.spatial_crosstalk(spots)
    >>> table = ub.get.spatial_crosstalk(spots)
    >>> round(float(table.query("ligand == 'HGF' and receptor == 'MET'")["rc"].sum()), 6)
    1.0
    """
    result = read_spatial_crosstalk(data, key, mod)
    table = direction_rows(result["pairs"], list(result["parts"]))
    for name in ("magnitude", "rc", "ligand_means", "receptor_means"):
        table[name] = pd.Series(np.ravel(result["scores"][name]))
    table = table[[*ROW, "rc", "magnitude", "ligand_means", "receptor_means", *result["pairs"].columns.drop(PAIR)]]
    return table.sort_values(
        [prefix_of_test(result, test) + "pvalue", *PAIR, "rc"], ascending=[True, True, True, False], ignore_index=True
    )


@shared_parameters
def region_contrasts(
    data: Data,
    group: str = "edge",
    reference: str = "core",
    *,
    groupby: str = "regions",
    patient_key: str = "patient",
    pairs: PairSource = None,
    confidence: float = 0.95,
    by_patient: bool = False,
    key: str | None = None,
    mod: str | None = None,
) -> pd.DataFrame:
    """Compare each pair's signal between two regions, with patients as the unit.

    The signal is the ligand's CPM in the sender times the receptor's CPM in the receiver, so a change of composition
    alone does not move it. Spots are pooled by region within their slide, and each patient's two regions are a pair of
    bulk samples in the test of :func:`unbulk.tl.differential`. A signal differs if its ligand in the sender, or its
    receptor in the receiver, does. A type with under a tenth of a gene's counts is not tested.

    Parameters
    ----------
    data
        Spots after :func:`unbulk.tl.spatial_crosstalk`.
    group, reference
        The two regions.
    groupby
        The `obs` column of regions: that of :func:`unbulk.tl.regions`, or a pathologist's.
    patient_key
        The `obs` column of patients.
    pairs
        Return only these pairs.
    {confidence}
    by_patient
        Return each patient's values, and no tests.
    {key}
    {mod}

    Returns
    -------
    A row for each pair and direction, most significant first: the patients' mean `log2fc` with `lower` and `upper`; the
    test's `pvalue`, `padj`, `ligand_log2fc`, `receptor_log2fc` and `padj_any`; `n_patients`, and their mean `rc` and
    `rc_reference`. A direction with enough counts in under three patients is NaN. By patient: `patient`, the split
    counts' `log2fc` relative to the median gene's, and `rc` and `magnitude` in each region.

    Examples
    --------
    >>> import unbulk as ub
    >>> spots, cells = ub.datasets.simulated_sections()
    >>> ub.tl.prism(spots, ub.pp.reference(cells, "cell_type", patient_key="patient", malignant="Cancer"))
    >>> ub.tl.spatial_crosstalk(spots)
    >>> ub.tl.regions(spots)
    >>> table = ub.get.region_contrasts(spots, "edge", "core").set_index(["ligand", "receptor", "source", "target"])
    >>> bool(table["log2fc"].to_dict()["HGF", "MET", "Fibroblast", "Cancer"] > 1)
    True
    """
    require_probability(confidence)
    result = read_spatial_crosstalk(data, key, mod)
    return compare_regions(
        data,
        result,
        (str(group), str(reference)),
        groupby=groupby,
        patient_key=patient_key,
        pairs=pairs,
        level=confidence,
        by_patient=by_patient,
        mod=mod,
    )


@shared_parameters
def spatial_support(
    data: Data,
    scores: pd.DataFrame,
    *,
    test: Literal["adjusted", "colocalization"] = "adjusted",
    key: str | None = None,
    mod: str | None = None,
) -> pd.DataFrame:
    """Rank a bulk cohort's pairs by their support in the tissue.

    Parameters
    ----------
    data
        Spots after :func:`unbulk.tl.spatial_crosstalk`.
    scores
        The cohort's table from :func:`unbulk.get.crosstalk` or :func:`unbulk.get.crosstalk_contrasts`, or any table
        with `ligand` and `receptor` columns.
    test
        Which test of :func:`unbulk.tl.spatial_crosstalk` counts as support.
    key
        The spatial result's key, if there are several.
    {mod}

    Returns
    -------
    All of `scores`, best supported first, with each pair's `spatial_zscore`, `spatial_pvalue`, `spatial_padj` (over the
    pairs of `scores`) and `spatial_rank`. With `source` and `target`, `spatial_rc` is that direction's score in the
    tissue; TUMERIC's ``cancer`` stands for the malignant type, and ``stroma`` for all others. A pair that was not
    measured or tested in the tissue is NaN, and comes last.

    Examples
    --------
    >>> import unbulk as ub
    >>> spots, cells = ub.datasets.simulated_sections()
    >>> ub.tl.prism(spots, ub.pp.reference(cells, "cell_type", patient_key="patient", malignant="Cancer"))
    >>> ub.tl.spatial_crosstalk(spots)
    >>> bulk, _ = ub.datasets.simulated_tumours()
    >>> ub.tl.tumeric(bulk, "dna_purity")
    >>> ub.tl.crosstalk(bulk)
    >>> ub.get.spatial_support(spots, ub.get.crosstalk(bulk)).loc[0, ["ligand", "receptor"]].tolist()
    ['HGF', 'MET']
    """
    if not isinstance(scores, pd.DataFrame) or not set(PAIR) <= set(scores.columns):
        raise ValueError(
            "`scores` must be a table with `ligand` and `receptor` columns, such as `get.crosstalk(bulk)`."
        )
    result = read_spatial_crosstalk(data, key, mod)
    columns = {prefix_of_test(result, test) + name: name for name in ("zscore", "pvalue")}
    tests = result["pairs"][[*PAIR, *columns]].rename(columns=columns).merge(scores[PAIR].drop_duplicates())
    tests = tests.assign(padj=adjust(tests["pvalue"].to_numpy()), rank=tests["pvalue"].rank(method="min"))
    table = scores.drop(columns=scores.filter(regex="^spatial_(zscore|pvalue|padj|rank|rc)$").columns)
    table = table.merge(tests.set_index(PAIR).add_prefix("spatial_").reset_index(), how="left", on=PAIR)
    if set(ROW) <= set(scores.columns):
        local, malignant = spatial_crosstalk(data, key=key, mod=mod), result.get("malignant")
        if malignant is not None and set(scores["source"]) | set(scores["target"]) <= {"cancer", "stroma", NORMAL}:
            local[ROW[2:]] = np.where(local[ROW[2:]] == malignant, "cancer", "stroma")
        local = local.groupby(ROW)["rc"].sum(min_count=1).rename("spatial_rc").reset_index()
        table = table.merge(local, how="left", on=ROW)
    return table.sort_values("spatial_rank", kind="stable", ignore_index=True)
