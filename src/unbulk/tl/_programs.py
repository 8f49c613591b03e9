"""Gene programmes within one part."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from unbulk._core.arguments import require_share
from unbulk._core.decomposition import read_decomposition
from unbulk._core.docstrings import shared_parameters
from unbulk._core.inputs import working_copy
from unbulk._core.results import require_writable
from unbulk._programs.adapter.names import naming_sets
from unbulk._programs.adapter.programs import KIND, choose_part, learn_programs, write_programs
from unbulk._programs.adapter.rows import Rows, require_number
from unbulk._stats.signals import MIN_FRACTION

if TYPE_CHECKING:
    from collections.abc import Sequence

    from unbulk._core.inputs import Data
    from unbulk._io.gene_sets import GeneSets


@shared_parameters
def programs(
    data: Data,
    part: str | None = None,
    *,
    n: int | None = None,
    gene_sets: GeneSets | None = None,
    key: str | None = None,
    normal: str | Sequence[bool] | None = None,
    min_fraction: float = MIN_FRACTION,
    rng: int | np.random.Generator = 0,
    key_added: str = "programs",
    mod: str | None = None,
    n_jobs: int | None = None,
    copy: bool = False,
) -> Data | None:
    """Find the groups of genes that rise together within one part, and score them in each sample or spot.

    The part's profiles are cleared of composition and depth, weighted by each gene's reliability, and factorised by
    independent component analysis. Among spots, programmes are learned from what varies within slides.
    See :doc:`/methods/programs`.

    Parameters
    ----------
    data
        A cohort or spots, after :func:`unbulk.tl.prism` or :func:`unbulk.tl.tumeric`.
    part
        By default the malignant one.
    n
        The number of programmes. By default, all that halves of the data agree on, which may be none.
    gene_sets
        The sets that name the programmes: a GMT file, a dict of lists, or a table with `source` and `target`. By
        default, short lists of markers of common programmes. A programme that matches none takes its first gene's name.
    {key: fit}
    normal
        A boolean `obs` column or mask of normal samples, which are scored but not learned from. By default they are
        found by TCGA barcodes and by columns such as `normal` and `sample_type`.
    min_fraction
        A sample with less of the part than this gets NaN.
    {rng}
    {key_added}
    {mod}
    {n_jobs}
    {copy}

    Returns
    -------
    None, or the copy. Writes what :func:`unbulk.get.programs` reads:

    ``obs["{key_added}_{name}"]``
        A programme's score: the log2 fold of its genes in the part, over the average sample's.
    ``varm["{key_added}_genes"]``, ``var["{key_added}_mean"]``
        The genes' weights, and the CPM that they are measured against.

    Examples
    --------
    >>> import unbulk as ub
    >>> bulk, cells = ub.datasets.simulated_tumours()
    >>> ub.tl.prism(bulk, ub.pp.reference(cells, "cell_type", patient_key="patient", malignant="Cancer"))
    >>> ub.tl.programs(bulk, "Cancer")
    >>> bool(bulk.obs["programs_hypoxia"].corr(bulk.obs["true_hypoxia"]) > 0.9)
    True
    """
    require_number(n, 1)
    require_share(min_fraction, "min_fraction")
    data = working_copy(data, copy=copy)
    rows = Rows(data, read_decomposition(data, key, mod=mod), mod, n_jobs)
    require_writable(rows.fit.adata, key_added, KIND)
    found, scores = learn_programs(
        rows,
        choose_part(rows.fit, part),
        n=n,
        sets=naming_sets(gene_sets),
        normal=normal,
        min_fraction=min_fraction,
        rng=np.random.default_rng(rng),
    )
    write_programs(rows, key_added, found, scores, "programs", n=n, normal=normal if isinstance(normal, str) else None)
    return data if copy else None
