"""Results on spots, in the forms that squidpy's plots take."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

import pandas as pd
from anndata import AnnData

from unbulk._core.arguments import require_n_top
from unbulk._core.decomposition import read_decomposition
from unbulk._core.docstrings import shared_parameters
from unbulk._core.inputs import modality
from unbulk._crosstalk.pairs import PAIR
from unbulk._spatial.adapter.crosstalk import TESTS
from unbulk._spatial.adapter.maps import on_tissue, pair_settings, spot_values
from unbulk._spatial.adapter.tissue import ANNOTATES
from unbulk.get._spatial_crosstalk import spatial_crosstalk

if TYPE_CHECKING:
    from unbulk._core.inputs import Data


@shared_parameters
def spatial_scatter(
    data: Data,
    *,
    gene: str | None = None,
    pair: tuple[str, str] | None = None,
    score: Literal["rc", "magnitude"] = "rc",
    normalize: bool = True,
    key: str | None = None,
    library_key: str | None = None,
    mod: str | None = None,
) -> AnnData:
    """Return fractions, a gene's expression or a pair's scores as a small AnnData for ``sq.pl.spatial_scatter``.

    Parameters
    ----------
    data
        Spots after :func:`unbulk.tl.prism`.
    gene
        Give this gene's expression in each part, not the parts' fractions.
    pair
        Give this ligand and receptor's score in each spot's neighbourhood, for each direction.
    score
        The RC score, or the `magnitude`: the root of ligand x receptor, in CPM.
    normalize
        Give the gene in CPM of the part, which is NaN where the part has under 5% of the reads; or else in counts.
    key
        The decomposition, if there are several. With `pair`, it may be the key of :func:`unbulk.tl.spatial_crosstalk`,
        whose settings are used if there is only one.
    library_key
        The `obs` column of slides. By default, the fit's.
    {mod}

    Returns
    -------
    The spots, with their `obs`, coordinates and images. Its variables, for `color=`, are the parts, or for a pair the
    directions, named ``"Fibroblast -> Cancer"``; magnitudes also have ``"all directions"``. ``obs["library_id"]`` holds
    the slides, for `library_key=`. Pass ``img=False`` where there is no image. What was not measured is NaN.
    Made from a SpatialData, it holds the image under each slide, with the spots in its pixels. It also annotates the
    same shapes: add it as a table, and spatialdata-plot draws it.

    Examples
    --------
    >>> import squidpy as sq
    >>> import unbulk as ub
    >>> spots, cells = ub.datasets.simulated_sections(n_sections=1)
    >>> ub.tl.prism(spots, ub.pp.reference(cells, "cell_type", patient_key="patient", malignant="Cancer"))
    >>> sq.pl.spatial_scatter(ub.get.spatial_scatter(spots), color="Cancer", img=False)
    """
    adata = modality(data, mod)
    values = spot_values(data, gene=gene, pair=pair, score=score, normalize=normalize, key=key, mod=mod)
    fit_key = pair_settings(data, key, mod)["key"] if pair is not None else key
    spots = on_tissue(data, values, library_key or read_decomposition(adata, fit_key).params.get("library_key"), mod)
    if ANNOTATES in adata.uns:
        spots.uns[ANNOTATES] = dict(adata.uns[ANNOTATES])
    return spots


@shared_parameters
def ligrec(
    data: Data,
    *,
    n_top: int | None = 30,
    min_rc: float = 0.1,
    test: Literal["adjusted", "colocalization"] = "adjusted",
    key: str | None = None,
    mod: str | None = None,
) -> dict[str, pd.DataFrame]:
    """Return spatial crosstalk as the dict that ``sq.pl.ligrec`` takes. It is not stored, as it could not be saved.

    Give squidpy a `figsize`: its own leaves a small table's legends no room.

    Parameters
    ----------
    data
        Spots after :func:`unbulk.tl.spatial_crosstalk`.
    n_top
        How many of the best supported pairs to give; None for all that were tested.
    min_rc
        The RC score from which a direction shows its pair's p-value. Other directions' are NaN.
    test
        Which test of :func:`unbulk.tl.spatial_crosstalk` ranks the pairs, and gives the p-values.
    {key}
    {mod}

    Returns
    -------
    `means`, the mean of the ligand's CPM in the sender and the receptor's in the receiver, and `pvalues`, adjusted for
    the number of pairs. Rows are (ligand, receptor), and columns (sender, receiver).

    Examples
    --------
    >>> import squidpy as sq
    >>> import unbulk as ub
    >>> spots, cells = ub.datasets.simulated_sections()
    >>> ub.tl.prism(spots, ub.pp.reference(cells, "cell_type", patient_key="patient", malignant="Cancer"))
    >>> ub.tl.spatial_crosstalk(spots)
    >>> sq.pl.ligrec(ub.get.ligrec(spots, n_top=10), source_groups="Fibroblast", figsize=(8, 5))
    """
    require_n_top(n_top, "pairs")
    table = spatial_crosstalk(data, test=test, key=key, mod=mod).dropna(subset="pvalue")
    if table.empty:
        raise ValueError("No pair had enough counts to be tested. `get.spatial_crosstalk` gives the scores.")
    rows = pd.MultiIndex.from_frame(table[PAIR].drop_duplicates()[:n_top])
    table = table.assign(
        means=(table["ligand_means"] + table["receptor_means"]) / 2,
        pvalues=table[TESTS[test] + "padj"].where(table["rc"] >= min_rc),
    )
    return {
        name: table.pivot(index=PAIR, columns=["source", "target"], values=name)
        .reindex(rows)
        .sort_index(axis=1)
        .rename_axis(index=["source", "target"], columns=["cluster_1", "cluster_2"])
        for name in ("means", "pvalues")
    }
