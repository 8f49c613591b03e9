"""Store a tool's result under a key, whole or not at all, and find it again."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

import pandas as pd

from unbulk._core.inputs import preview
from unbulk._core.log import logger
from unbulk._core.provenance import FINGERPRINT, identify, is_result, record_inputs, require_current, tool_of

if TYPE_CHECKING:
    from anndata import AnnData

FORMAT_VERSION = 2
_SLOTS = ("obs", "var", "obsm", "varm", "obsp", "layers")
# Keys become HDF5 paths and, in zarr, file names on any system.
_UNSAFE = re.compile(r'[/\\:*?"<>|\x00-\x1f]')
_RESERVED = {"", ".", "..", "_index", "zarr.json"}


def safe_names(labels: Iterable[object]) -> list[str]:
    """Turn users' labels into distinct names that can be saved as keys or columns."""
    taken, names = set(_RESERVED), []
    for label in labels:
        name = _UNSAFE.sub("_", str(label))
        while name.casefold() in taken:
            name += "_"
        taken.add(name.casefold())
        names.append(name)
    return names


def slot_name(key: str, name: str) -> str:
    """Name one piece of a result; the piece called "" takes the key itself."""
    return f"{key}_{name}" if name else key


def require_writable(adata: AnnData, key: str, kind: str) -> None:
    """Refuse, before any work is done, a key or an object that could not take a result of this kind."""
    if not isinstance(key, str) or safe_names([key]) != [key]:
        raise ValueError(f"`key_added={key!r}` could not be saved. Use a plain name, without slashes or colons.")
    if key in adata.uns and not is_result(adata.uns[key]):
        raise ValueError(f"uns[{key!r}] holds something of yours. Pass another `key_added`, or delete it first.")
    if key in adata.uns and kind != (held := adata.uns[key]["kind"]):
        remedy = "Pass another `key_added`." + " To use that fit, pass its name as `key=`." * (held == "decomposition")
        raise ValueError(f"uns[{key!r}] holds a {held} result, which this would replace. {remedy}")
    if adata.is_view and adata.isbacked:
        raise ValueError("A slice of a backed file cannot take results. Pass `copy=True`, or call `.to_memory()`.")


def write_result(adata: AnnData, key: str, kind: str, uns: Mapping[str, Any], **slots: Mapping[str, Any]) -> None:
    """Replace the result under `key`.

    `slots` are any of obs, var, obsm, varm, obsp and layers, each a mapping of names to values in the object's order.
    A value is stored as ``{key}_{name}``. The names are listed in ``uns[key]``, so that the next run removes them.
    The inputs that ``uns["params"]`` names are recorded, and `read_result` refuses the result once they change.
    """
    require_writable(adata, key, kind)
    new = {slot: {slot_name(key, name): value for name, value in slots.get(slot, {}).items()} for slot in _SLOTS}
    old = _owned(adata, key, new)
    inputs, tables = record_inputs(adata, key, uns.get("params", {}))
    identity = identify(kind, uns, inputs, tables, new | {"layers": list(new["layers"])})
    for slot in _SLOTS:
        taken = [name for name in new[slot] if name in getattr(adata, slot) and name not in old[slot]]
        if taken:
            raise ValueError(
                f"{slot} already has {preview(taken)}, which this result would overwrite. "
                "Pass another `key_added`, or rename or delete what is there."
            )
    adata.uns[key] = _storable(uns) | {
        "kind": kind,
        "id": identity,
        "inputs": inputs,
        "format_version": FORMAT_VERSION,
        "unbulk_version": version("unbulk"),
        "slots": {slot: list(values) for slot, values in new.items() if values},
    }
    for slot in _SLOTS:
        store = getattr(adata, slot)
        for name in old[slot]:
            if name in store:
                del store[name]
        for name, value in new[slot].items():
            store[name] = value
    for slot in ("obsm", "varm"):
        getattr(adata, slot).pop(slot_name(key, FINGERPRINT), None)
        if slot in tables:
            getattr(adata, slot)[slot_name(key, FINGERPRINT)] = tables[slot]
    logger.debug("Stored under %r in %s.", key, ", ".join(["uns", *(slot for slot in _SLOTS if new[slot])]))


def result_keys(adata: AnnData, kind: str) -> list[str]:
    """List the keys that hold a result of this kind."""
    return [key for key, value in adata.uns.items() if is_result(value) and value["kind"] == kind]


def read_result(adata: AnnData, key: str | None, kind: str, *, made_by: str = "") -> tuple[str, Mapping[str, Any]]:
    """Return the key and `uns` entry of a current result. None means the only one of its kind, or the default key."""
    keys = result_keys(adata, kind)
    if not keys:
        raise KeyError(f"This object holds no {kind} result. Run {made_by or f'`{tool_of(kind)}`'} first.")
    if key is None and kind.replace(" ", "_") in keys:
        key = kind.replace(" ", "_")
    if key is None and len(keys) > 1:
        raise ValueError(f"This object holds several {kind} results. Pass `key=` as one of {preview(keys)}.")
    key = keys[0] if key is None else key
    if key not in keys:
        raise KeyError(f"Unknown {kind} key {key!r}. Choose from: {preview(keys)}.")
    entry = adata.uns[key]
    if entry["format_version"] > FORMAT_VERSION:
        raise ValueError(f"uns[{key!r}] was written by the newer unbulk {entry['unbulk_version']}. Upgrade unbulk.")
    require_current(adata, key)
    return key, entry


def _owned(adata: AnnData, key: str, new: Mapping[str, Mapping[str, Any]]) -> dict[str, list[str]]:
    """List what an earlier run under this key left in each slot."""
    if key in adata.uns:
        return {slot: [str(name) for name in adata.uns[key]["slots"].get(slot, ())] for slot in _SLOTS}
    # `anndata.concat` and `scanpy.get.aggregate` drop uns but keep the rest. Our own tables in obsm, or a
    # decomposition's column in var, show that the namesakes are ours too.
    claimed = {name for entry in adata.uns.values() if is_result(entry) for name in entry["slots"].get("obsm", ())}
    orphaned = bool(new["obsm"]) and all(name in adata.obsm and name not in claimed for name in new["obsm"])
    orphaned |= (covered := slot_name(key, "covered")) in new["var"] and covered in adata.var
    return {slot: list(new[slot]) if orphaned else [] for slot in _SLOTS}


def _storable(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {name: _storable(item) for name, item in value.items()}
    return list(value) if isinstance(value, tuple | pd.Index) else value
