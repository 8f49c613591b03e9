"""Recurring communities of cell types."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from unbulk._core.decomposition import read_decomposition
from unbulk._core.docstrings import shared_parameters
from unbulk._core.inputs import working_copy
from unbulk._core.results import require_writable
from unbulk._programs.adapter.niches import KIND, learn_niches, stored_programs, write_niches
from unbulk._programs.adapter.rows import Rows, require_number

if TYPE_CHECKING:
    from collections.abc import Sequence

    from unbulk._core.inputs import Data


@shared_parameters
def niches(
    data: Data,
    *,
    n: int | None = None,
    programs: bool | str | Sequence[str] = True,
    key: str | None = None,
    normal: str | Sequence[bool] | None = None,
    rng: int | np.random.Generator = 0,
    key_added: str = "niches",
    mod: str | None = None,
    n_jobs: int | None = None,
    copy: bool = False,
) -> Data | None:
    """Find recurring communities of types, states and programmes: niches among spots, or ecotypes in bulk.

    A spot is taken together with its neighbours, and all slides share one set of niches. Tissue is mostly a continuum,
    which any clustering cuts somewhere, so read `stability` in :func:`unbulk.get.niches`. See :doc:`/methods/programs`.

    Parameters
    ----------
    data
        A cohort or spots, after :func:`unbulk.tl.prism` or :func:`unbulk.tl.tumeric`.
    n
        The number of niches. By default the most stable, up to 10; over 3 only if each has a stability of 0.6.
    programs
        The keys of the results of :func:`unbulk.tl.programs` to use. True takes all of this decomposition's.
    {key: fit}
    normal
        A boolean `obs` column or mask of normal samples, which get a niche but are not learned from. By default they
        are found by TCGA barcodes and by columns such as `normal` and `sample_type`.
    {rng}
    {key_added}
    {mod}
    {n_jobs}
    {copy}

    Returns
    -------
    None, or the copy. Writes:

    ``obs[key_added]``
        Each row's niche, named after what it is rich in; NaN where the row has no fractions.
    ``obs["{key_added}_{name}"]``
        Its membership of each niche, from 0 to 1.
    ``uns[key_added]["choice"]``
        The stability of the weakest niche, for each number that was tried.

    Examples
    --------
    >>> import unbulk as ub
    >>> spots, cells = ub.datasets.simulated_sections()
    >>> ub.tl.prism(spots, ub.pp.reference(cells, "cell_type", patient_key="patient", malignant="Cancer"))
    >>> ub.tl.niches(spots)
    >>> spots.obs["niches"][spots.obs["true_region"] == "core"].mode().item()
    'Cancer'
    """
    require_number(n, 2)
    data = working_copy(data, copy=copy)
    rows = Rows(data, read_decomposition(data, key, mod=mod), mod, n_jobs)
    require_writable(rows.fit.adata, key_added, KIND)
    scored = stored_programs(rows, programs)
    found, shares, extra = learn_niches(rows, scored, n=n, normal=normal, rng=np.random.default_rng(rng))
    params = {"n": n, "programs_key": list(scored), "normal": normal if isinstance(normal, str) else None}
    write_niches(rows, key_added, found, shares, "niches", params, **extra)
    return data if copy else None
