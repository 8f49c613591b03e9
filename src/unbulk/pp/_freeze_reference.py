"""Keep what a cohort teaches the adaptive model, for samples that come later."""

from __future__ import annotations

from typing import TYPE_CHECKING

from unbulk._core.inputs import modality
from unbulk._prism.adapter.frozen import freeze, is_frozen
from unbulk._prism.adapter.problem import read_problem
from unbulk._prism.adapter.reference import read_reference
from unbulk._prism.adapter.result import learn_lacking_genes
from unbulk._prism.adaptive.model import fit_cohort, learn

if TYPE_CHECKING:
    from collections.abc import Sequence

    from anndata import AnnData
    from numpy.typing import ArrayLike

    from unbulk._core.inputs import Data


def freeze_reference(
    reference: AnnData,
    bulk: Data,
    *,
    purity_key: str | None = None,
    normal: str | ArrayLike | None = None,
    unknown: bool = False,
    keep_genes: Sequence[str] = (),
    layer: str | None = None,
    unit: str | None = None,
    mod: str | None = None,
    n_jobs: int | None = None,
) -> AnnData:
    """Return a reference that carries what the adaptive model learns from a bulk cohort.

    By default :func:`unbulk.tl.prism` learns the platform effect, mean profiles and variances from the samples that it
    is given, so a sample's result depends on the others. With a frozen reference it learns nothing: the cohort gets
    the results that it had, and a later biopsy is fitted on the same terms, alone or with others.

    Parameters
    ----------
    reference
        From :func:`unbulk.pp.reference` or :func:`unbulk.pp.reference_from_profiles`.
    bulk
        The cohort to learn from: one batch, on the platform of the later samples.
    purity_key, normal, unknown, keep_genes, layer, unit, mod, n_jobs
        As in :func:`unbulk.tl.prism`.

    Returns
    -------
    A copy of the reference on the genes that it shares with the cohort. It saves as h5ad or zarr, and holds summaries
    of the cohort but no sample's values.

    Examples
    --------
    >>> import unbulk as ub
    >>> bulk, cells = ub.datasets.simulated_tumours()
    >>> ref = ub.pp.reference(cells, "cell_type", patient_key="patient", malignant="Cancer")
    >>> frozen = ub.pp.freeze_reference(ref, bulk[:100])
    >>> biopsy = bulk[[110]].copy()
    >>> ub.tl.prism(biopsy, frozen)
    """
    adata, sums = modality(bulk, mod), read_reference(reference)
    if is_frozen(reference):
        raise ValueError("This reference is frozen already. To learn from another cohort, freeze the original one.")
    problem = read_problem(
        bulk,
        sums,
        keep_genes=keep_genes,
        purity_key=purity_key,
        normal=normal,
        layer=layer,
        unit=unit,
        mod=mod,
        n_jobs=n_jobs,
    )
    samples, (terms,) = learn(problem, unknown=unknown)
    fitted, fit = fit_cohort(samples.problem, terms, unknown=unknown)
    lacking = learn_lacking_genes(adata.var, fitted, fit.shares, fitted.libraries)
    return freeze(adata.var, samples.problem, reference, terms, lacking=lacking, unknown=unknown)
