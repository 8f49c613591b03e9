"""Programmes and niches, carried from one object to another."""

from __future__ import annotations

from typing import TYPE_CHECKING

from anndata import AnnData

from unbulk._core.arguments import as_names
from unbulk._core.decomposition import read_decomposition
from unbulk._core.docstrings import shared_parameters
from unbulk._core.inputs import modality, working_copy
from unbulk._programs.adapter.rows import Rows
from unbulk._programs.adapter.transfer import transfer

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from unbulk._core.inputs import Data


@shared_parameters
def project(
    target: Data,
    source: Data,
    *,
    results: str | Sequence[str] | None = None,
    parts: Mapping[str, str] | None = None,
    center: bool = False,
    key: str | None = None,
    prefix: str = "",
    mod: str | None = None,
    n_jobs: int | None = None,
    copy: bool = False,
) -> Data | None:
    """Score one object's programmes and niches in another: sections in a cohort, a cohort in sections or in a biopsy.

    Nothing is learned from the target, so a single sample gets the scores that it would get among others, given the
    same decomposition; :func:`unbulk.pp.freeze_reference` gives that. Niches of spots are the exception: they
    become fractions of a bulk sample, which depend a little on the other samples.
    See :doc:`/methods/programs`.

    Parameters
    ----------
    target
        A cohort, one sample or spots, after :func:`unbulk.tl.prism` or :func:`unbulk.tl.tumeric`. Its genes may have
        any kind of id.
    source
        After :func:`unbulk.tl.programs`, :func:`unbulk.tl.niches` or both.
    results
        The keys of the source's results to score. By default all; niches bring their programmes along.
    parts
        The target's name for each of the source's parts, where they differ. The malignant parts match by themselves.
        Niches need all of the source's parts, and are otherwise left out with a warning.
    center
        Measure each gene against its mean in the target, and not in the source. This suits a cohort from another
        platform, where the source's means shift all scores of a programme and favour some of its genes.
    key
        The target's decomposition, if there are several.
    prefix
        Put before each key, to keep results that the target has under the same keys.
    mod
        The modality or table, of the target and of the source, where they are not AnnData objects.
    {n_jobs}
    {copy}

    Returns
    -------
    None, or the copy of the target. Writes what :func:`unbulk.tl.programs` and :func:`unbulk.tl.niches` write, under
    the source's keys, for :func:`unbulk.get.programs` and :func:`unbulk.get.niches`.

    Examples
    --------
    >>> import unbulk as ub
    >>> bulk, cells = ub.datasets.simulated_tumours()
    >>> ub.tl.prism(bulk, ub.pp.reference(cells, "cell_type", patient_key="patient", malignant="Cancer"))
    >>> cohort, later = bulk[:90].copy(), bulk[90:].copy()
    >>> ub.tl.programs(cohort, "Cancer")
    >>> ub.tl.project(later, cohort)
    >>> bool(later.obs["programs_hypoxia"].corr(later.obs["true_hypoxia"]) > 0.9)
    True
    """
    target = working_copy(target, copy=copy)
    own, other = (None if isinstance(data, AnnData) else mod for data in (target, source))
    own = mod if other is None else own
    rows = Rows(target, read_decomposition(target, key, mod=own), own, n_jobs)
    transfer(rows, modality(source, other), keys=as_names(results), parts=parts or {}, center=center, prefix=prefix)
    return target if copy else None
