"""Take bulk samples apart with a single-cell reference."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from unbulk._core.arguments import as_names
from unbulk._core.docstrings import shared_parameters
from unbulk._core.inputs import modality, obs_groups, require_choice, working_copy
from unbulk._core.results import require_writable
from unbulk._io.expression import select_matrix
from unbulk._io.spots import are_spots
from unbulk._prism.adapter.completion import without_hidden_types
from unbulk._prism.adapter.frozen import is_frozen, thaw
from unbulk._prism.adapter.problem import read_problem
from unbulk._prism.adapter.reference import read_reference
from unbulk._prism.adapter.result import layer_types, store_fit
from unbulk._prism.adapter.spots import fit_tissue
from unbulk._prism.adaptive.model import fit_cohort
from unbulk._prism.adaptive.unknown import UNKNOWN
from unbulk._prism.normal_types import ANY_CANCER, MARKERS
from unbulk._prism.paper.fit import fit_paper
from unbulk._spatial.adapter import read_tissue

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from anndata import AnnData
    from numpy.typing import ArrayLike

    from unbulk._core.inputs import Data


@shared_parameters
def prism(
    bulk: Data,
    reference: AnnData,
    *,
    model: Literal["adaptive", "paper"] = "adaptive",
    profiles: bool | Sequence[str] = True,
    library_key: str | None = None,
    purity_key: str | None = None,
    normal: str | ArrayLike | None = None,
    unknown: bool = False,
    replicate_key: str | None = None,
    groupby: str | None = None,
    keep_genes: Sequence[str] = (),
    spots: bool | None = None,
    smooth: bool = True,
    leak: bool = True,
    min_counts: float = 100,
    layer: str | None = None,
    unit: str | None = None,
    mod: str | None = None,
    key_added: str = "prism",
    rng: int | np.random.Generator = 0,
    n_jobs: int | None = None,
    copy: bool = False,
) -> Data | None:
    """Split each bulk sample or spatial spot into the cell types of a single-cell reference.

    Genes are matched by name. The fit uses the suitable ones, and then every gene is split: those that the
    reference lacks, by :doc:`how they follow the fractions </methods/by_shares>`. Any type may be
    absent from a sample, the cancer too.

    Parameters
    ----------
    bulk
        Counts or another linear unit, samples x genes: dense, sparse, backed or a Dask array.
    reference
        From :func:`unbulk.pp.reference` or :func:`unbulk.pp.reference_from_profiles`. With one from
        :func:`unbulk.pp.freeze_reference`, nothing is learned from `bulk`, so that samples do not affect one another.
    model
        ``"adaptive"`` lets each type vary between samples, and learns from the cohort how its platform differs from
        the reference's. ``"paper"`` is the published scaled Poisson model.
    profiles
        Which types get a layer: all, none, or a list. Fractions and mean profiles are written in any case.
    library_key
        The `obs` column of slides or batches. Each is fitted as a cohort of its own, with its own platform effect, so
        small batches are better left together. The paper's model fits each sample alone, and has no use for it.
    purity_key
        An `obs` column of known purities, such as those from DNA, or 0 for normal tissue. They act inside the
        fit, and also teach it the platform's effect. RNA per cell comes from the reference's cell sizes or else from
        the cohort. Leave NaN where the purity is unknown.
    normal
        A boolean `obs` column or a mask: which samples are normal tissue. They get no cancer, and the others keep
        theirs. By default TCGA barcodes and columns such as `sample_type` say so, and a sample without such a label
        is judged from its expression.
    unknown
        Add a part called ``"unknown"`` for a cell type that no atlas has; :func:`unbulk.datasets.complete_reference`
        adds the common ones by name. It needs eight samples, and is 0 where they show no sign of a missing type.
    replicate_key
        An `obs` column, for the paper's model. Samples with one value share their profiles, but not their composition.
    groupby
        The `obs` column of groups that get mean profiles of their own. It does not change the fit.
    keep_genes
        Genes to fit even if a filter would leave them out.
    spots
        Whether the rows are spatial spots, which get a model of shallow counts. By default they are if they have
        coordinates or a spatial graph, or are a hundred or more rows with a median under 50,000 counts. GeoMx
        regions are bulk samples in any case, and the background of their `NegProbe` probes is left out of the fit.
    smooth
        Let spots borrow from their neighbours, as far as held-out counts support it.
    leak
        Leave RNA that leaked from other spots out of a spot's fractions.
    min_counts
        Spots with fewer counts are fitted, but flagged.
    layer
        The layer that holds the counts. By default, `X`.
    unit
        The input's unit, such as ``"counts"`` or ``"tpm"``, where it cannot be told from the values.
    {mod}
    {key_added}
    rng
        The seed for holding out the counts of spots. Nothing else is random.
    {n_jobs}
    {copy}

    Returns
    -------
    None, or the copy. With the default key, it writes:

    ``obsm["prism_fractions"]``
        Each type's share of the sample's reads on the shared genes.
    ``layers["prism_{type}"]``
        The type's contribution. The types sum to the input.
    ``varm["prism_mean"]``, ``varm["prism_sd"]``
        Each type's mean profile in CPM, and its standard error across samples.
    ``obs["prism_status"]``, ``obs["prism_scale"]``
        ``"converged"``, or what is wrong with the sample; and the scale factor. A sample that is empty, logged or
        unlike the reference gets NaN fractions, and a cohort of such samples is an error.
    ``obs["prism_cancer_probability"]``
        The probability that a bulk sample holds any cancer. Where that is unlikely, it is fitted without.
    ``var["prism_covered"]``, ``var["prism_fitted"]``, ``var["prism_status"]``
        Which genes were split, which were fitted, and why the others were not.
    ``obsm["prism_state_fractions"]``, ``obsm["prism_state_sd"]``
        The fractions of the reference's states, and their errors; see :func:`unbulk.get.fractions`.
    ``obsm["prism_fraction_sd"]``
        The adaptive model's error of each fraction; see :func:`unbulk.get.fraction_intervals`.
    ``obs["prism_misfit"]``, ``var["prism_excess"]``
        The share of a bulk sample's reads that the reference cannot explain, and each gene's log2 ratio of observed
        to expected reads; see :func:`unbulk.get.unexplained_genes`. A spot's misfit is a gene's typical relative error.
    ``varm["prism_reliability"]``
        From 0 to 1, how far a type's value comes from the sample; see :func:`unbulk.get.reliability`.
    ``obs["prism_leaked"]``, ``var["prism_platform"]``, ``uns["prism"]["slides"]``
        For spots: the share of leaked reads, the platform factor, and each slide's leak and smoothing.
    ``obsm["prism_composition"]``, ``varm["prism_dispersion"]``
        The paper's model's composition w and dispersion 1 / T.

    Examples
    --------
    >>> import unbulk as ub
    >>> bulk, cells = ub.datasets.simulated_tumours()
    >>> ref = ub.pp.reference(cells, "cell_type", patient_key="patient", malignant="Cancer")
    >>> ub.tl.prism(bulk, ref)
    >>> ub.get.fractions(bulk).shape
    (120, 6)
    """
    require_choice(model, ("adaptive", "paper"), "model")
    data = working_copy(bulk, copy=copy)
    adata = modality(data, mod)
    require_writable(adata, key_added, "decomposition")
    sums = read_reference(reference)
    groups = None if groupby is None else obs_groups(data, groupby, mod=mod)
    matrix, _ = select_matrix(adata, layer, "bulk")
    # Refuses before any work is done; types that are fitted only where they show are not counted.
    usual = sums.without({name for name, role in sums.roles.items() if role in MARKERS}).types
    layer_types(profiles, usual if profiles is True else [*sums.types, *[UNKNOWN] * unknown], matrix)
    columns: dict[str, Any] = {
        "purity_key": purity_key,
        "normal": normal,
        "library_key": library_key,
        "replicate_key": replicate_key,
    }
    problem = read_problem(data, sums, keep_genes=keep_genes, layer=layer, unit=unit, mod=mod, n_jobs=n_jobs, **columns)
    params: dict[str, object] = {
        "model": model,
        "layer": layer,
        "unit": problem.quantity,
        "groupby": groupby,
        "library_key": library_key,
        "replicate_key": replicate_key,
    }
    cohort_options = {"`purity_key`": purity_key, "`normal`": normal is not None, "`unknown`": unknown}
    bulk_options = {**cohort_options, "A frozen reference": is_frozen(reference)}
    if model == "paper":
        others = {"`spots`": spots, "The pan-cancer reference": sums.in_role(ANY_CANCER)}
        _refuse({**cohort_options, **others}, 'needs `model="adaptive"`')
        problem = without_hidden_types(problem)
        fit = fit_paper(problem)
    elif spots or (spots is None and are_spots(adata, matrix, problem.quantity)):
        _refuse({**bulk_options, "`replicate_key`": replicate_key}, "is for bulk samples: pass `spots=False` for those")
        tissue = read_tissue(data, library_key, mod)
        problem, fit, settings = fit_tissue(problem, tissue, smooth=smooth, leak=leak, min_counts=min_counts, rng=rng)
        params |= {"spots": True, **settings}
    else:
        _refuse({"`replicate_key`": replicate_key}, 'needs `model="paper"`')
        frozen = None
        if is_frozen(reference):
            problem, frozen, unknown = thaw(adata.var, problem, reference, unknown=unknown)
        problem, fit = fit_cohort(problem, frozen, unknown=unknown)
        params |= {"purity_key": purity_key, "unknown": unknown, "frozen": is_frozen(reference)}
        params["normal"] = normal if isinstance(normal, str) else None
    fitted = problem.reference.types
    wanted = (
        profiles if isinstance(profiles, bool | np.bool_) else [name for name in as_names(profiles) if name in fitted]
    )
    types = layer_types(wanted, fitted, matrix)
    store_fit(adata, key_added, problem, whole=sums, fit=fit, types=types, groups=groups, params=params)
    return data if copy else None


def _refuse(options: Mapping[str, object], remedy: str) -> None:
    """Refuse options that the chosen model would ignore."""
    for name, value in options.items():
        if value:
            raise ValueError(f"{name} {remedy}.")
