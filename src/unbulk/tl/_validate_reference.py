"""Find out what a reference can resolve, before any bulk is fitted."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from unbulk._core.docstrings import shared_parameters
from unbulk._core.inputs import preview, working_copy
from unbulk._core.log import logger
from unbulk._core.results import require_writable, write_result
from unbulk._io.genes import gene_info, gene_symbols
from unbulk._prism.adapter.reference import read_reference
from unbulk._prism.gene_filter import FITTED, gene_status
from unbulk._prism.validation import PATIENTS, mix_and_fit, pair_errors, type_errors

if TYPE_CHECKING:
    import pandas as pd
    from anndata import AnnData

    from unbulk._prism.reference import Reference

_LEAST_MIXTURES_A_FOLD = 10


@shared_parameters
def validate_reference(
    reference: AnnData,
    *,
    n_folds: int = 4,
    n_mixtures: int = 240,
    key_added: str = "validation",
    rng: int | np.random.Generator = 0,
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Hold out a reference's own patients, and measure how well the rest recovers mixtures of their cells.

    Each held-out patient's types are mixed in random proportions, with some absent, and fitted with the default model
    of :func:`unbulk.tl.prism`. Where a type comes from one patient, or patients are not given, the cancer's states are
    held out instead, and any other type has its counts split in two, which flatters it. The mixtures share the
    reference's platform and hold no type that it lacks, so expect larger errors on real bulk.

    Parameters
    ----------
    reference
        From :func:`unbulk.pp.reference` or :func:`unbulk.pp.reference_from_profiles`.
    n_folds
        The number of groups of patients, each held out in turn; fewer if there are fewer patients.
    n_mixtures
        The number of mixtures, over all folds.
    {key_added}
    rng
        A seed or a generator, for the folds and the proportions.
    {n_jobs}
    {copy}

    Returns
    -------
    None, or the copy. It writes ``uns[key_added]``: read it with :func:`unbulk.get.validation`, and plot it with
    :func:`unbulk.pl.validation`.

    Examples
    --------
    >>> import unbulk as ub
    >>> bulk, cells = ub.datasets.simulated_tumours()
    >>> ref = ub.pp.reference(cells, "cell_type", patient_key="patient", malignant="Cancer")
    >>> ub.tl.validate_reference(ref)
    >>> ub.get.validation(ref).loc["Cancer", "held_out"]
    'patients'
    """
    sums = read_reference(reference)
    require_writable(reference, key_added, "validation")
    if n_folds < 2 or n_mixtures < _LEAST_MIXTURES_A_FOLD * n_folds:
        raise ValueError(f"Pass `n_folds` of at least 2, and `n_mixtures` of at least {_LEAST_MIXTURES_A_FOLD} a fold.")
    if len(sums.types) < 2:
        raise ValueError("The reference has one type, so there is nothing to mix.")
    sums = replace(sums, var=gene_info(sums.var).assign(symbol=gene_symbols(sums.var).to_numpy()))
    status, types = gene_status(sums, np.zeros(len(sums.var), bool)), np.asarray(sums.types)
    if len(silent := types[sums.by_type(sums.counts @ (status == FITTED)) == 0]):
        raise ValueError(f"The reference has no counts for {preview(silent)} on the genes that can be fitted.")
    mixtures = mix_and_fit(
        sums, status, n_folds=n_folds, n_mixtures=n_mixtures, rng=np.random.default_rng(rng), n_jobs=n_jobs
    )
    if len(others := types[mixtures.held_out != PATIENTS]):
        logger.info("No patient could be held out of %s; see the column `held_out`.", preview(others))
    errors = type_errors(mixtures.truth, mixtures.estimate).set_axis(sums.types)
    result = {
        "types": errors.assign(held_out=mixtures.held_out, n_held_out=mixtures.n_held_out),
        "pairs": _advised(pair_errors(mixtures.truth, mixtures.estimate), sums),
        "truth": mixtures.truth,
        "estimate": mixtures.estimate,
        "malignant": sums.malignant,
        "reference_shape": reference.shape,
        "params": {"n_folds": n_folds, "n_mixtures": n_mixtures},
    }
    reference = working_copy(reference, copy=copy)
    write_result(reference, key_added, "validation", result)
    return reference if copy else None


def _advised(pairs: pd.DataFrame, sums: Reference) -> pd.DataFrame:
    """Name the pairs' types, and say what to do about those that trade off."""
    first, second = (np.asarray(sums.types)[pairs.pop(column)] for column in ("first", "second"))
    has_cancer = (first == sums.malignant) | (second == sums.malignant)
    advice = np.select(
        [~pairs.pop("trades_off"), has_cancer, np.full(len(pairs), len(sums.types) == 2)],
        ["keep apart", "anchor with purity_key", "add patients"],
        "merge",
    )
    return pairs.assign(type_a=first, type_b=second, advice=advice)[["type_a", "type_b", *pairs.columns, "advice"]]
