"""Which value of each spot the arguments of a spatial plot name."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from unbulk._core.arguments import as_names
from unbulk._core.decomposition import read_decomposition
from unbulk._core.inputs import modality, obs_column, obs_groups, obs_holders, require_known
from unbulk._core.results import result_keys
from unbulk._spatial.adapter.maps import TOTAL, direction_name, spot_values
from unbulk.get._programs import niches, programs

if TYPE_CHECKING:
    from collections.abc import Sequence

    import pandas as pd

    from unbulk._core.inputs import Data

type Names = str | Sequence[str] | None


class Panel(NamedTuple):
    """A value for each spot."""

    values: pd.Series
    title: str
    column: str | None = None  # of obs, where that is the source
    is_signed: bool = False


def panels(
    data: Data,
    part: Names,
    *,
    gene: Names,
    pair: tuple[str, str] | None,
    direction: tuple[str, str] | None,
    score: str,
    color: Names,
    key: str | None,
    mod: str | None,
) -> list[Panel]:
    """Return a panel for the pair, or for each part and gene; and one for each column of `color`."""
    parts, genes, columns = map(as_names, (part, gene, color))
    found = []
    if pair is not None:
        if parts or genes or (direction is None and score == "rc"):
            raise ValueError(
                "`pair` goes without `part` and `gene`: name the parts as `direction=(sender, receiver)`. "
                "The RC score needs one."
            )
        name = TOTAL if direction is None else direction_name(*direction)
        table = spot_values(data, gene=None, pair=pair, score=score, normalize=True, key=key, mod=mod)
        require_known(name, table.columns, "direction")
        found = [Panel(table[name], f"{pair[0]} to {pair[1]}, {'RC' if score == 'rc' else 'magnitude (CPM)'}\n{name}")]
    elif parts or genes or not columns:
        found = _of_parts(data, parts, genes, key, mod)
    return found + [panel for name in columns for panel in _of_obs(data, name, mod)]


def _of_parts(data: Data, parts: list[str], genes: list[str], key: str | None, mod: str | None) -> list[Panel]:
    fit, found = read_decomposition(data, key, mod=mod), []
    for part in parts or [fit.part_or_malignant(None)]:
        if part not in fit.parts and not genes and _columns(data, part, mod):
            found += _of_obs(data, part, mod)
            continue
        require_known(part, fit.parts, "part")
        if not genes:
            found.append(Panel(fit.fractions[part], f"Fraction of {part}"))
        for gene in genes:
            fit.contribution(part)  # says how to get the layer, where it was not kept
            table = spot_values(data, gene=gene, pair=None, score="rc", normalize=True, key=key, mod=mod)
            found.append(Panel(table[part], f"{gene} in {part} (CPM)"))
    return found


def _of_obs(data: Data, name: str, mod: str | None) -> list[Panel]:
    adata, found = modality(data, mod), []
    scores = {column for key in result_keys(adata, "programs") for column in adata.uns[key]["slots"].get("obs", ())}
    for column in _columns(data, name, mod) or [name]:
        values = obs_column(data, column, mod=mod)
        values = values if values.dtype.kind in "fi" else obs_groups(data, column, mod=mod)
        found.append(Panel(values, column, column, column in scores))
    return found


def _columns(data: Data, name: str, mod: str | None) -> list[str]:
    """Find the columns of obs that a name stands for: itself, a result's programmes, or one programme or niche."""
    adata, known = modality(data, mod), obs_holders(data, mod)
    if name in known:
        return [name]
    if name in result_keys(adata, "programs"):
        return [str(column) for column in adata.uns[name]["slots"].get("obs", ())]
    for key in result_keys(adata, "programs"):
        if (columns := programs(data, key=key, mod=mod).var.query("name == @name").index).size:
            return list(columns)
    tables = (niches(data, summary=True, key=key, mod=mod) for key in result_keys(adata, "niches"))
    return [table.loc[name, "column"] for table in tables if name in table.index][:1]
