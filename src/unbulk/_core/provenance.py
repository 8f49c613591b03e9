"""Record what a result was made from, and refuse it once any of that has changed.

The inputs are read off the result's `params`: other results and `obs` columns by the settings that name them, and
the expression by `layer`. What is known of each sample and gene is kept in `obsm` and `varm`, to follow a subset.
"""

from __future__ import annotations

import hashlib
import zlib
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from unbulk._core.blocks import is_lazy
from unbulk._core.fingerprint import Fingerprint, Match, column_codes, is_renaming
from unbulk._core.holders import column_holders, joined_column

if TYPE_CHECKING:
    from anndata import AnnData

    from unbulk._core.blocks import Matrix

FINGERPRINT = "fingerprint"
# The settings that name a result or a column, besides all that end in `_key`.
_NAMING = {"key", "groupby", "covariates", "features", "estimates", "normal", "purity_sd"}
# These only put samples together, so their labels may be renamed.
_GROUPING = {"patient_key", "replicate_key", "library_key", "batch_key", "covariates"}
_MOST_TRADED_NAMES = 0.05  # an update of symbols hands a few from one gene to another
_TOOLS = {"scale factor": "pp.scale_factors", "validation": "tl.validate_reference"}


def is_result(value: object) -> bool:
    """Tell one of our entries of `uns` from anything else."""
    return isinstance(value, Mapping) and "unbulk_version" in value and "slots" in value


def tool_of(kind: str) -> str:
    """Name the function that makes results of this kind, for a message."""
    return _TOOLS.get(kind, f"tl.{kind.replace(' ', '_')}")


def record_inputs(
    adata: AnnData, key: str, params: Mapping[str, Any]
) -> tuple[dict[str, Any], dict[str, pd.DataFrame]]:
    """Return what ``uns[key]["inputs"]`` holds, and the fingerprint's table for `obsm` and for `varm`, if any."""
    holders, named = column_holders(adata), list(_named(params))
    columns = list(dict.fromkeys(name for setting, name in named if setting != "key" and name in holders))
    sources = [name for _, name in named if is_result(adata.uns.get(name))]
    sources = [name for name in (*sources, *(_owner(adata, name) for name in columns)) if name not in (None, key)]
    inputs: dict[str, Any] = {"results": {name: adata.uns[name].get("id", "") for name in sources}, "columns": columns}
    codes = {f"column{i}": column_codes(joined_column(adata, holders[name], name)) for i, name in enumerate(columns)}
    for i, name in enumerate(inputs["results"]):
        label, codes[f"result{i}"] = _value_codes(adata, name)
        inputs.setdefault("values", {})[name] = {"column": f"result{i}", "label": label}
    tables = {"obsm": pd.DataFrame(codes, adata.obs_names)} if codes else {}
    # A result that reads a decomposition's own input is covered by the decomposition's fingerprint.
    reads_matrix = "layer" in params and (params["layer"] is not None or params.get("key") is None)
    if reads_matrix and (matrix := stored_matrix(adata, params["layer"])) is not None and 0 not in matrix.shape:
        found = Fingerprint.of(matrix)
        inputs["matrix"] = {"values": found.values, "shape": list(found.shape), "graph": _graph(matrix)}
        tables["obsm"] = found.rows.assign(**codes).set_axis(adata.obs_names)
        tables["varm"] = found.columns.assign(name=_name_codes(adata.var_names)).set_axis(adata.var_names)
    return inputs, tables


def identify(*contents: Any) -> str:
    """Digest a result, so that a second run that changes nothing leaves later results current."""
    digest = hashlib.blake2b(digest_size=8)
    for piece in _pieces(contents):
        digest.update(piece)
    return digest.hexdigest()


def require_current(adata: AnnData, key: str, *, with_groups: bool = False) -> None:
    """Refuse a result whose inputs have changed, or that was made from such a result."""
    # A decomposition's `groupby` counts only once its groups are asked for. The rest was checked when it was read.
    reasons = _changed_columns(adata, key, with_groups=True) if with_groups else _changes(adata, key, {key})
    if reason := next(reasons, None):
        raise ValueError(f"The result under {key!r} is out of date: {reason} Run `{_tool(adata.uns[key])}` again.")


def require_current_column(holder: AnnData, name: str) -> None:
    """Refuse an `obs` column that belongs to a result that is out of date."""
    if (key := _owner(holder, name)) is not None:
        require_current(holder, key)


def fingerprint(adata: AnnData, key: str) -> Fingerprint | None:
    """Return the fingerprint of the expression that a result was made from, unless it has none or has lost it."""
    kept, name = adata.uns[key].get("inputs", {}).get("matrix"), f"{key}_{FINGERPRINT}"
    if kept is None or name not in adata.obsm or name not in adata.varm:
        return None
    return Fingerprint(adata.obsm[name], adata.varm[name], np.asarray(kept["values"]), tuple(kept["shape"]))


def find_input(adata: AnnData, key: str, *, reread: bool = False) -> tuple[Match, str | None]:
    """Find the expression that a result was made from: where it was, or copied to a layer or to "raw".

    Returns the best match and its layer. A Dask array that is still the same object is read only if `reread`.
    """
    entry, known = adata.uns[key], fingerprint(adata, key)
    layer = entry.get("params", {}).get("layer")
    if known is None:
        return Match.UNKNOWN, layer

    def match(name: str | None) -> Match:
        if (matrix := stored_matrix(adata, name)) is None:
            return Match.NORMALISED  # it is gone, and nothing contradicts the result
        is_untouched = is_lazy(matrix) and _graph(matrix) == entry["inputs"]["matrix"]["graph"] and not reread
        return Match.SAME if is_untouched else known.match(matrix)

    found = match(layer)
    if found in (Match.SAME, Match.UNKNOWN):
        return found, layer
    ours = {name for other in adata.uns.values() if is_result(other) for name in other["slots"].get("layers", ())}
    others = (name for name in dict.fromkeys([None, *adata.layers, "raw"]) if name != layer and name not in ours)
    return next(((Match.SAME, name) for name in others if match(name) is Match.SAME), (found, layer))


def stored_matrix(adata: AnnData, layer: str | None) -> Matrix | None:
    """Return X, a layer or, for "raw", `.raw` on the object's genes; None where there is no such matrix."""
    if layer is None:
        return adata.X
    if layer != "raw" or layer in adata.layers or adata.raw is None:
        return adata.layers.get(layer)
    if adata.raw.var_names.equals(adata.var_names):
        return adata.raw.X
    has_genes = adata.raw.var_names.is_unique and adata.var_names.isin(adata.raw.var_names).all()
    return adata.raw[:, adata.var_names].X if has_genes else None


def _changes(adata: AnnData, key: str, seen: set[str]) -> Iterator[str]:
    entry = adata.uns[key]
    if "inputs" in entry:
        sources = entry["inputs"].get("results", {})
    else:  # format 1 has no ids, so a source that has one was made later
        sources = {name: "" for _, name in _named(entry.get("params", {})) if name != key}
    for name, identity in sources.items():
        if name not in seen and is_result(source := adata.uns.get(name)):
            if source.get("id", "") != identity:
                yield f"it was made from an earlier {name!r}."
            elif len(edited := _edited_samples(adata, key, name)):
                yield f"the values of {name!r} have been edited, in {len(edited)} samples such as {edited[0]!r}."
            seen.add(name)
            for reason in _changes(adata, name, seen):
                yield f"so is {name!r}, which it was made from, since {reason} Start with `{_tool(source)}`."
    yield from _changed_columns(adata, key, with_groups=entry["kind"] != "decomposition")
    if "name" in (genes := adata.varm.get(f"{key}_{FINGERPRINT}", ())):
        probed = genes[genes["probe"] >= 0]
        now = _name_codes(probed.index)
        # New ids or symbols leave each column its gene. Other columns' names do not.
        if ((now != probed["name"]) & np.isin(now, genes["name"])).mean() > _MOST_TRADED_NAMES:
            yield "the genes have traded names."
    found, layer = find_input(adata, key)
    if found is Match.OTHER:
        where = "X" if layer is None else f"the layer {layer!r}"
        yield f"{where} has changed by more than a normalisation, and no layer holds the input."


def _value_codes(adata: AnnData, key: str) -> tuple[int, np.ndarray]:
    """Code each sample's shares or scores under a key. The first number says which columns these are."""
    entry = adata.uns[key]
    names = [f"{key}_fractions"] if entry["kind"] == "decomposition" else list(entry["slots"].get("obsm", ()))
    tables = [adata.obsm[name] for name in names if isinstance(adata.obsm.get(name), pd.DataFrame)]
    if entry["kind"] == "programs":
        tables.append(adata.obs.filter(list(entry["slots"].get("obs", ()))))
    columns = [item for table in tables for item in table.select_dtypes("floating").sort_index(axis=1).items()]
    codes = np.zeros(adata.n_obs, np.uint32)
    for _, column in columns:
        codes = pd.util.hash_array(codes ^ column_codes(column)).astype(np.uint32)
    return zlib.crc32(repr([str(name) for name, _ in columns]).encode()), codes


def _edited_samples(adata: AnnData, key: str, source: str) -> pd.Index:
    """Name the samples whose values in a source are no longer those that a result was made from."""
    kept = adata.uns[key].get("inputs", {}).get("values", {}).get(source)
    if kept is None or kept["column"] not in (table := adata.obsm.get(f"{key}_{FINGERPRINT}", ())):
        return adata.obs_names[:0]
    label, codes = _value_codes(adata, source)
    return adata.obs_names[(codes != table[kept["column"]].to_numpy()) & (label == kept["label"])]


def _changed_columns(adata: AnnData, key: str, *, with_groups: bool) -> Iterator[str]:
    entry, holders = adata.uns[key], column_holders(adata)
    table = adata.obsm.get(f"{key}_{FINGERPRINT}", ())
    named = [pair for pair in _named(entry.get("params", {})) if with_groups or pair[0] != "groupby"]
    renamable = {*_GROUPING, "groupby"} if entry["kind"] == "purity" else _GROUPING
    labelled = {name for setting, name in named if setting not in renamable}
    for i, name in enumerate(map(str, entry.get("inputs", {}).get("columns", ()))):
        if name not in holders or f"column{i}" not in table or all(name != used for _, used in named):
            continue
        column = joined_column(adata, holders[name], name)
        old, new = table[f"column{i}"].to_numpy(), column_codes(column)
        is_covariate = column.dtype.kind in "fiu" and ("covariates", name) in named
        if len(changed := adata.obs_names[old != new]):
            if not is_renaming(old, new) or column.dtype.kind == "f" or is_covariate:
                yield f"obs[{name!r}] has changed, in {len(changed)} samples such as {changed[0]!r}."
            elif name in labelled:
                yield f"the labels in obs[{name!r}] have changed."


def _named(params: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """Yield each setting that may name a result or a column, with the name."""
    for setting, value in params.items():
        if setting in _NAMING or setting.endswith("_key"):
            names = value if isinstance(value, list | tuple | np.ndarray) else [value]
            yield from ((setting, str(name)) for name in names if isinstance(name, str))


def _name_codes(names: pd.Index) -> np.ndarray:
    return pd.util.hash_array(names.to_numpy(object), categorize=False).astype(np.uint32)


def _owner(adata: AnnData, column: str) -> str | None:
    results = ((key, entry) for key, entry in adata.uns.items() if is_result(entry))
    return next((key for key, entry in results if column in list(entry["slots"].get("obs", ()))), None)


def _tool(entry: Mapping[str, Any]) -> str:
    is_named_by_method = entry["kind"] == "decomposition" or entry.get("method") == "project"
    return tool_of(str(entry.get("method")) if is_named_by_method else entry["kind"])


def _graph(matrix: Matrix) -> str:
    return matrix.name if is_lazy(matrix) else ""


def _pieces(value: Any) -> Iterator[bytes]:
    if isinstance(value, Mapping | pd.DataFrame):
        for name, item in value.items():
            yield from _pieces([name, item] if name != "graph" else [])
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _pieces(item)
    elif isinstance(value, np.ndarray | pd.Series | pd.Categorical):
        is_numeric = isinstance(value.dtype, np.dtype) and value.dtype.kind in "fiub"
        flat = np.ravel(value) if isinstance(value, np.ndarray) else value
        yield (np.asarray(flat) if is_numeric else column_codes(pd.Series(flat))).tobytes()
    elif value is None or np.isscalar(value):
        yield repr(value).encode()
