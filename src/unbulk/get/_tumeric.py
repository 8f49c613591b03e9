"""Find the TUMERIC fit among an object's decompositions."""

from __future__ import annotations

from typing import TYPE_CHECKING

from unbulk._core.decomposition import read_decomposition
from unbulk._core.inputs import modality
from unbulk._core.results import result_keys

if TYPE_CHECKING:
    from unbulk._core.decomposition import Decomposition
    from unbulk._core.inputs import Data


def read_tumeric(data: Data, key: str | None, mod: str | None) -> Decomposition:
    """Find the TUMERIC fit under `key`, or the only one, whatever PRISM fits lie beside it."""
    adata = modality(data, mod)
    own = [name for name in result_keys(adata, "decomposition") if adata.uns[name]["method"] == "tumeric"]
    fit = read_decomposition(data, own[0] if key is None and len(own) == 1 else key, mod=mod)
    if fit.method != "tumeric":
        raise ValueError(f"This needs a fit by `tl.tumeric`, but {fit.key!r} is by `tl.{fit.method}`.")
    return fit
