"""Each gene's cell-type specificity and its checks, as tables."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from unbulk._core.arguments import require_share
from unbulk._core.docstrings import shared_parameters
from unbulk._core.inputs import modality, require_choice, require_known
from unbulk._core.results import read_result
from unbulk._io.gene_tables import with_symbols

if TYPE_CHECKING:
    import pandas as pd

    from unbulk._core.inputs import Data


@shared_parameters
def specificity(
    data: Data,
    *,
    key: str | None = None,
    part: str | None = None,
    min_share: float = 0.0,
    kind: Literal["markers", "housekeeping"] | None = None,
    mod: str | None = None,
) -> pd.DataFrame:
    """Return the result of :func:`unbulk.tl.specificity`.

    Parameters
    ----------
    data
        Samples on which it was run.
    key
        The result's key, if there are several.
    part
        Keep the genes that are highest in this cell type.
    min_share
        Keep the genes whose `share` and `bulk_share` both reach this. Filter so, with about 0.8, before you correlate
        a type's split profile with other types' shares.
    kind
        Return one of the paper's checks instead.

        - ``"markers"``: for each marker, its mean `level` in its type, in the highest other type and in the bulk,
          and one-sided rank-sum tests over the samples: against each other type (the largest p-value) and the bulk.
          The tests need the types' layers.
        - ``"housekeeping"``: the median specificity of these genes and of others of their level, with a rank-sum test.
    {mod}

    Returns
    -------
    A row for each `gene` with its `symbol`, and NaN for one that is not expressed or not covered.

    - `specificity`: from 0, if all types express the gene alike, to 1, if only one does.
    - `cell_type`: the type that expresses it most.
    - `share`, `bulk_share`: that type's part of the gene's reads, by the decomposition and by regressing the bulk on
      the shares. A lower `bulk_share` points to a source that the reference lacks.
    - `level`: its mean expression. `housekeeping`: whether that check used it.

    Examples
    --------
    >>> import unbulk as ub
    >>> bulk, cells = ub.datasets.simulated_tumours()
    >>> ub.tl.prism(bulk, ub.pp.reference(cells, "cell_type", patient_key="patient", malignant="Cancer"))
    >>> ub.tl.specificity(bulk)
    >>> "EPCAM" in ub.get.specificity(bulk, part="Cancer", min_share=0.8)["gene"].tolist()
    True
    """
    require_share(min_share, "min_share")
    adata = modality(data, mod)
    key, entry = read_result(adata, key, "specificity", made_by="`tl.specificity`")
    if kind is not None:
        require_choice(kind, ("markers", "housekeeping"), "kind")
        return with_symbols(entry[kind], adata.var) if kind == "markers" else entry[kind].copy()
    names = {str(name): str(name).removeprefix(f"{key}_") for name in entry["slots"]["var"]} | {key: "specificity"}
    table = adata.var[list(names)].rename(columns=names).rename_axis("gene").reset_index()
    if part is not None:
        require_known(str(part), list(entry["parts"]), "part")
        table = table[table["cell_type"] == str(part)]
    if min_share > 0:
        table = table[(table["share"] >= min_share) & (table["bulk_share"] >= min_share)]
    return with_symbols(table.reset_index(drop=True), adata.var)
