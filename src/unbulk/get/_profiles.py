"""Each part's expression in each sample."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from anndata import AnnData
from pandas.api.types import is_list_like
from scipy import sparse

from unbulk._core.arguments import as_names, require_share
from unbulk._core.decomposition import read_decomposition
from unbulk._core.docstrings import shared_parameters
from unbulk._core.log import logger
from unbulk._core.obs import obs_table
from unbulk._core.parts import part_profiles, with_absent
from unbulk._core.results import safe_names
from unbulk._io.gene_tables import named_by_symbol
from unbulk._stats.observed import linear_profiles
from unbulk._stats.signals import MIN_FRACTION

if TYPE_CHECKING:
    from collections.abc import Sequence

    from unbulk._core.blocks import Matrix
    from unbulk._core.decomposition import Decomposition
    from unbulk._core.inputs import Data


@shared_parameters
def profiles(
    data: Data,
    part: str | Sequence[str] | None = None,
    *,
    key: str | None = None,
    normalize: bool = True,
    symbols: bool = True,
    min_fraction: float | None = None,
    mod: str | None = None,
) -> AnnData:
    """Return one part's expression in each sample, or several parts' in one object, ready for scanpy.

    The parts of a gene are split from one number, so a change in one part leaks into the others. To compare groups,
    use :func:`unbulk.tl.differential`, not a test on these values.

    Parameters
    ----------
    data
        After :func:`unbulk.tl.prism`, :func:`unbulk.tl.tumeric` or :func:`unbulk.tl.from_fractions`.
    part
        A cell type, or ``"cancer"`` or ``"stroma"``. A list gives those parts stacked, as LIANA takes them, and None
        all that have a layer.
    {key: fit}
    normalize
        True gives the profile within the part, in CPM. False gives the part's contribution to the input, which
        already includes its fraction. Log ratios of protein have no total, and are divided by the fraction instead.
    symbols
        Name the genes by symbol where the bulk has ids, which go to ``var["gene_id"]``. Of several genes with one
        symbol, the most expressed takes it, and the others keep their ids. False keeps the bulk's names.
    min_fraction
        Leave out the samples with less of the part than this, or none of it: their profile is a guess, or all zeros,
        and would lead a PCA. By default one part keeps every sample, and stacked parts those with 1%.
    {mod}

    Returns
    -------
    Samples x covered genes: dense, sparse or lazy, like the input. It has the bulk's `obs`, `var` and coordinates, the
    part's fraction in ``obs["fraction"]``, and ``var["reliability"]`` where the fit gives one.
    A sample that could not be fitted is NaN.

    Stacked parts have a row for each ``obs["cell_type"]`` and ``obs["sample"]``, and ``varm["reliability"]``. The
    bulk's own columns of these names, and `fraction`, get the prefix ``bulk_``.

    Examples
    --------
    >>> import unbulk as ub
    >>> bulk, cells = ub.datasets.simulated_tumours()
    >>> ub.tl.prism(bulk, ub.pp.reference(cells, "cell_type", patient_key="patient", malignant="Cancer"))
    >>> cancer = ub.get.profiles(bulk, "Cancer")
    >>> round(float(cancer.X[0].sum()), -2)
    1000000.0
    >>> ub.get.profiles(bulk, ["Cancer", "Fibroblast"]).obs["cell_type"].cat.categories.tolist()
    ['Cancer', 'Fibroblast']
    """
    require_share(min_fraction or 0, "min_fraction")
    fit = read_decomposition(data, key, mod=mod)
    adata, genes, obs = fit.adata, np.flatnonzero(fit.covered), obs_table(data, mod)
    var = adata.var.iloc[genes].copy()
    if symbols:
        var = named_by_symbol(var, linear_profiles(fit) @ fit.fractions.mean().to_numpy())
    reliability = fit.gene_table("reliability").iloc[genes] if fit.has("varm", "reliability") else None
    if part is None or is_list_like(part):
        parts = fit.layered_parts if part is None else as_names(part)
        values, obs, rows = _stacked(fit, parts, obs, normalize, MIN_FRACTION if min_fraction is None else min_fraction)
        varm = {}
        if reliability is not None:
            table = reliability.reindex(columns=parts, fill_value=0.0).to_numpy()
            varm["reliability"] = pd.DataFrame(table, var.index, safe_names(parts))
    else:
        values, rows, varm = part_profiles(fit, str(part), normalize=normalize), np.arange(len(obs)), {}
        share = fit.fractions.get(str(part), pd.Series(0.0, obs.index))
        if "fraction" not in obs:
            obs["fraction"] = share
        if min_fraction is not None:
            rows = _holding(share, min_fraction)
            values, obs = values[rows], obs.iloc[rows]
        elif normalize and (n_without := (share == 0).sum()):
            logger.info("%d samples have no %s, and are all zeros. `min_fraction=` leaves them out.", n_without, part)
        if reliability is not None:
            var["reliability"] = np.asarray(reliability.get(str(part), 0.0))
    obsm = {name: np.asarray(adata.obsm[name])[rows] for name in ("spatial",) if name in adata.obsm}
    uns = {name: adata.uns[name] for name in ("spatial",) if name in adata.uns}
    return AnnData(values, obs=obs, var=var, obsm=obsm, varm=varm, uns=uns)


def _holding(share: pd.Series, min_fraction: float) -> np.ndarray:
    return np.flatnonzero((share >= min_fraction) & (share > 0))


def _stacked(
    fit: Decomposition, parts: list[str], obs: pd.DataFrame, normalize: bool, min_fraction: float
) -> tuple[Matrix, pd.DataFrame, np.ndarray]:
    """Return the parts' profiles one under another, their `obs`, and the sample of each row."""
    if not parts:
        raise ValueError("There is no part to stack. Name some, or fit again with `profiles=True`.")
    fractions, blocks, kept = with_absent(fit.fractions, fit.all_parts), [], []
    for part in parts:
        values = part_profiles(fit, part, normalize=normalize)
        kept.append(_holding(fractions[part], min_fraction))
        blocks.append(values[kept[-1]])
    rows, codes = np.concatenate(kept), np.repeat(np.arange(len(parts)), list(map(len, kept)))
    own = {
        "cell_type": pd.Categorical.from_codes(codes, parts).remove_unused_categories(),
        "sample": pd.Categorical.from_codes(rows, obs.index).remove_unused_categories(),
        "fraction": fractions[parts].to_numpy()[rows, codes],
    }
    table = obs.iloc[rows].rename(columns={name: f"bulk_{name}" for name in own}).assign(**own)
    table.index = pd.Index(
        [f"{name}:{parts[code]}" for name, code in zip(table.index, codes, strict=True)], dtype="str"
    )
    return sparse.vstack(blocks, "csr") if sparse.issparse(blocks[0]) else np.concatenate(blocks), table, rows
