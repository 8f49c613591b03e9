"""Tumour purity from DNA, RNA and other people's estimates."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from unbulk._core.arguments import as_names
from unbulk._core.docstrings import shared_parameters
from unbulk._core.inputs import modality, require_choice, working_copy
from unbulk._purity.adapter.inputs import read_inputs, run_methods
from unbulk._purity.adapter.result import require_room, write_purity
from unbulk._purity.dna import DNA_METHODS, DnaCallers
from unbulk._purity.methods import CONSENSUSES

if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping, Sequence

    from numpy.typing import ArrayLike

    from unbulk._core.inputs import Data
    from unbulk._io.dna_columns import Source


@shared_parameters
def purity(
    data: Data,
    *,
    snvs: Source | None = None,
    segments: Source | None = None,
    estimates: str | Sequence[str] | None = None,
    estimate_genes: Mapping[str, Iterable[str]] | None = None,
    groupby: str | None = None,
    normal: str | ArrayLike | None = None,
    methods: str | Sequence[str] | None = None,
    consensus: Literal["weighted", "paper"] = "weighted",
    gamma: float | None = None,
    het_vaf: float = 0.5,
    criterion: Literal["ped", "bic"] = "ped",
    layer: str | None = None,
    mod: str | None = None,
    key_added: str = "purity",
    copy: bool = False,
    n_jobs: int | None = None,
) -> Data | None:
    """Estimate each sample's fraction of cancer cells by every method that the inputs allow, and join the estimates.

    From DNA come `abscnseq`, `purbayes`, `ascat` and `joint`, which fits segments and variants together. From
    expression come `rna`, a shipped model of gene ranks, and `estimate`. Nothing is downloaded. A sample that a method
    cannot fit gets NaN and a reason; so does a sample that is labelled as normal tissue.

    Parameters
    ----------
    data
        The samples, which need have no genes. Expression may be in any unit, logged or not, but not scaled by gene.
    snvs, segments
        What :func:`unbulk.pp.read_snvs` and :func:`unbulk.pp.read_segments` take or return. Joined by sample name.
    estimates
        `obs` columns of purities made elsewhere, as fractions or percentages, or keys of :func:`unbulk.tl.prism`
        results, for their malignant fraction. A column named for its caller, such as `purity_ascat` or `ESTIMATE`,
        starts from that caller's weight.
    estimate_genes
        ESTIMATE's `stromal`, `immune` and `common` genes, as from :func:`unbulk.datasets.estimate_genes`.
    groupby
        The `obs` column of cancer types. Each gets a consensus of its own.
    normal
        A boolean `obs` column or mask of normal tissue, which gets no purity. All other samples then count as tumours.
        Without it, a TCGA barcode or a column such as `sample_type` or `normal` says which are which, and of the
        samples that none calls a tumour, `rna` gives no purity to those that look like normal tissue.
    methods
        Which methods to run; ``[]`` joins `estimates` alone. By default, all that can run.
    consensus
        "weighted" averages by each method's error and discounts outliers. "paper" is TUMERIC's: mask extremes, impute,
        quantile-normalise to the DNA methods, average. It runs `joint` and `rna` only if `methods` names them.
    gamma
        The slope of the measured log ratio on the true one: 1 for sequencing, 0.55 for raw SNP arrays. By default
        `joint` allows for 0.85 to 1, and the others take 1.
    het_vaf
        The allele frequency of germline heterozygous sites, for `purbayes`.
    criterion
        How `purbayes` picks its number of populations: the original's penalised deviance, or BIC.
    {layer}
    {mod}
    key_added
        Where to store the result. A column of yours by that name, or one that you have edited, is never overwritten.
    {copy}
    {n_jobs}

    Returns
    -------
    None, or the copy, with these slots. :func:`unbulk.get.purity` joins them into one table.

    ``obs["purity"]``, ``obs["purity_sd"]``, ``obs["purity_status"]``
        The consensus; its error, of which 1.64 each way make a 90% interval; "converged", or what is wrong.
    ``obs["purity_genome_altered"]``
        With `segments`, the fraction of the genome altered: the autosomal bases over 0.2 from the median log2 ratio.
    ``obs["purity_atypical"]``
        Where `rna` ran, whether the sample is unlike the tumours that it learned from, such as normal tissue.
    ``obsm["purity_estimates"]``
        Each method's own purity. Tables like it are `purity_ploidy`, `purity_fit`, `purity_notes` (reasons for
        failure), `purity_aligned`, `purity_weights` and `purity_imputed` (the value was missing or masked).
    ``obsm["purity_record"]``, ``var["purity_gene_fold"]``
        The consensus without each fold of genes, so that :func:`unbulk.tl.tumeric` regresses no gene on itself.
    ``obsm["purity_surface"]``, ``obsm["purity_vaf"]``
        What :func:`unbulk.pl.purity_surface` and :func:`unbulk.pl.allele_frequencies` draw.

    Examples
    --------
    >>> import anndata as ad
    >>> import pandas as pd
    >>> import unbulk as ub
    >>> snvs = pd.DataFrame({"sample": "T1", "chrom": 1, "position": range(1, 31), "depth": 100})
    >>> snvs["alt_count"] = [26, 30, 33] * 10
    >>> tumour = ad.AnnData(obs=pd.DataFrame({"pathologist": ["70%"]}, index=["T1"]))
    >>> ub.tl.purity(tumour, snvs=snvs, estimates="pathologist")
    >>> tumour.obsm["purity_estimates"].round(1)
        purbayes  joint  pathologist
    T1       0.6    0.6          0.7
    """
    require_choice(consensus, CONSENSUSES, "consensus")
    require_choice(criterion, ("ped", "bic"), "criterion")
    if not 0 < het_vaf < 1 or not (gamma is None or 0.2 <= gamma <= 1.5):
        raise ValueError(
            f"`het_vaf` must lie between 0 and 1, and `gamma` between 0.2 and 1.5, not {het_vaf}, {gamma}."
        )
    data = working_copy(data, copy=copy)
    adata = modality(data, mod)
    require_room(adata, key_added)
    inputs = read_inputs(
        data, snvs=snvs, segments=segments, estimates=estimates, groupby=groupby, normal=normal, layer=layer, mod=mod
    )
    callers = DnaCallers(DNA_METHODS, gamma, het_vaf, criterion)
    results = run_methods(inputs, methods, callers, estimate_genes, published_only=consensus == "paper", n_jobs=n_jobs)
    params = {"groupby": groupby, "consensus": consensus, "gamma": gamma, "het_vaf": het_vaf, "criterion": criterion}
    write_purity(adata, key_added, inputs, results, params | {"layer": layer, "estimates": as_names(estimates)})
    return data if copy else None
