"""Each method's purity, as a table."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from unbulk._core.docstrings import shared_parameters
from unbulk._core.inputs import modality
from unbulk._core.results import read_result
from unbulk._io.purity import purity_table

if TYPE_CHECKING:
    from unbulk._core.inputs import Data

_COLUMNS = {
    "purity": "estimates",
    "ploidy": "ploidy",
    "fit": "fit",
    "note": "notes",
    "aligned": "aligned",
    "weight": "weights",
    "imputed": "imputed",
}


@shared_parameters
def purity(data: Data, *, key: str | None = None, mod: str | None = None) -> pd.DataFrame:
    """Return what each method of :func:`unbulk.tl.purity` found in each sample.

    Parameters
    ----------
    data
        The samples.
    {key}
    {mod}

    Returns
    -------
    A row for each `sample` and `method`, with the method's own `purity`, `ploidy`, `fit` and `note` (why it failed, or
    what to doubt); the `aligned` value that entered the consensus, its `weight`, and whether it was `imputed`; and the
    sample's `consensus` and `consensus_sd`.

    `fit` is the error for `abscnseq`, the number of populations for `purbayes`, the goodness of fit for `ascat`, the
    chance of lying within 0.1 for `joint`, the score for `estimate`, and the correlation with a typical tumour for
    `rna`.

    Examples
    --------
    >>> import anndata as ad
    >>> import pandas as pd
    >>> import unbulk as ub
    >>> tumours = ad.AnnData(obs=pd.DataFrame({"a": [0.5, 0.8], "b": [60, None]}, index=["T1", "T2"]))
    >>> ub.tl.purity(tumours, estimates=["a", "b"])
    >>> ub.get.purity(tumours)[["sample", "method", "purity", "imputed", "consensus"]]
      sample method  purity  imputed  consensus
    0     T1      a     0.5    False       0.55
    1     T1      b     0.6    False       0.55
    2     T2      a     0.8    False       0.80
    3     T2      b     NaN     True       0.80
    """
    adata = modality(data, mod)
    key, entry = read_result(adata, key, "purity")
    methods = [str(method) for method in entry["methods"]]
    record = purity_table(adata, key, "record")
    return pd.DataFrame(
        {
            "sample": adata.obs_names.repeat(len(methods)),
            "method": np.tile(methods, adata.n_obs),
            **{column: purity_table(adata, key, name).to_numpy().ravel() for column, name in _COLUMNS.items()},
            "consensus": record["purity"].to_numpy().repeat(len(methods)),
            "consensus_sd": record["sd"].to_numpy().repeat(len(methods)),
        }
    )
