"""Score ligand-receptor crosstalk in spots' neighbourhoods."""

from __future__ import annotations

from typing import TYPE_CHECKING

from unbulk._core.decomposition import read_decomposition
from unbulk._core.docstrings import shared_parameters
from unbulk._core.inputs import working_copy
from unbulk._core.results import require_writable, write_result
from unbulk._spatial.adapter.crosstalk import KIND, local_crosstalk

if TYPE_CHECKING:
    from unbulk._core.inputs import Data
    from unbulk._crosstalk.pairs import PairSource

_MOST_RINGS = 10


@shared_parameters
def spatial_crosstalk(
    data: Data,
    *,
    key: str | None = None,
    pairs: PairSource = None,
    rings: int = 1,
    weighted: bool = True,
    library_key: str | None = None,
    mod: str | None = None,
    key_added: str = "spatial_crosstalk",
    n_jobs: int | None = None,
    copy: bool = False,
) -> Data | None:
    """Score each ligand-receptor pair within each spot's neighbourhood, and test it against a spatial null.

    A neighbourhood's RC score is that of :func:`unbulk.tl.crosstalk`, from the parts' expression in its spots. Each
    pair gets two tests, whose nulls keep each gene's spatial autocorrelation:

    - **Co-localisation** asks whether the ligand and the receptor are found in the same and neighbouring spots. They
      are if their cell types lie together, so it says which signals *can* act in this tissue.
    - **The adjusted test** asks whether they rise together beyond what the spots' composition explains, as when cells
      change their expression where they meet. Cell types that merely touch do not pass, and far fewer pairs do.

    Parameters
    ----------
    data
        Spots after :func:`unbulk.tl.prism`, with a layer for every type, and coordinates or squidpy's graph.
    {key: fit}
    pairs
        A resource's name, or a DataFrame or file with `ligand` and `receptor` columns. By default, the shipped pairs.
    rings
        How many links of the graph a neighbourhood reaches.
    weighted
        Weight each part by its local abundance, so that a part that is absent sends nothing. If False, each part's
        expression is in CPM of that part.
    library_key
        The `obs` column of slides. By default, the fit's. No neighbourhood crosses slides.
    {mod}
    {key_added}
    {n_jobs}
    {copy}

    Returns
    -------
    None, or the copy. It writes tables of pairs, directions and slides to ``uns["spatial_crosstalk"]``; read them with
    :func:`unbulk.get.spatial_crosstalk`. Spots' own scores are not stored: :func:`unbulk.get.spatial_scatter` computes
    those of any pair.

    Examples
    --------
    >>> import unbulk as ub
    >>> spots, cells = ub.datasets.simulated_sections()
    >>> ub.tl.prism(spots, ub.pp.reference(cells, "cell_type", patient_key="patient", malignant="Cancer"))
    >>> ub.tl.spatial_crosstalk(spots)
    >>> ub.get.spatial_crosstalk(spots).loc[0, ["ligand", "receptor", "source", "target"]].tolist()
    ['HGF', 'MET', 'Fibroblast', 'Cancer']
    """
    if rings not in range(1, _MOST_RINGS + 1):
        raise ValueError(f"`rings` must be a whole number from 1 to {_MOST_RINGS}, not {rings!r}.")
    data = working_copy(data, copy=copy)
    decomposition = read_decomposition(data, key, mod=mod)
    require_writable(decomposition.adata, key_added, KIND)
    result = local_crosstalk(
        data, decomposition, pairs, rings=int(rings), weighted=weighted, library_key=library_key, mod=mod, n_jobs=n_jobs
    )
    write_result(decomposition.adata, key_added, KIND, result)
    return data if copy else None
