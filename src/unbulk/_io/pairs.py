"""Ligand-receptor pairs from a table in the layout of any of the usual databases."""

import pandas as pd

from unbulk._core.inputs import preview
from unbulk._core.text import as_text
from unbulk._io.columns import ambiguous, find_column, find_columns, plain_name
from unbulk._io.genes import is_known_gene


def tidy_pairs(table: pd.DataFrame) -> pd.DataFrame:
    """Return the distinct pairs as `ligand` and `receptor` columns, with underscores between subunits."""
    if "Pair.Evidence" in table:  # Ramilowski's table keeps the pairs that its authors rejected
        table = table[~as_text(table["Pair.Evidence"]).str.startswith("EXCLUDED", na=False)]
    if "interaction_name_2" in table and find_column(table.columns, "ligand") == "ligand":
        # CellChat has names of its own for complexes. Its first version spells out their genes only here.
        sides = table["interaction_name_2"].str.replace("[()]", "", regex=True).str.split(" +- +", n=1, regex=True)
        for place, side in enumerate(("ligand", "receptor")):
            is_named = ~is_known_gene(table[side].str.split("_").str[-1]) | table[side].str.contains(" ")
            table = table.assign(**{f"{side}_symbol": sides.str[place].where(is_named, table[side])})
    if (both := find_column(table.columns, "pair")) is not None:  # CellPhoneDB's "CDH1-ITGA2+ITGB1"
        table = as_text(table[both]).str.extract(r"(?P<ligand>.+?)(?:(?<!\bHLA)(?<!\bMT)-(?P<receptor>[A-Z].*))?$")
    for side in ("ligand", "receptor"):  # ICELLNET has a column for each subunit
        if len((subunits := table.filter(regex=rf"(?i)^{side}[ ._]?\d$")).columns):
            table = table.assign(**{side: ["_".join(row.dropna().str.strip()) for _, row in subunits.iterrows()]})
    pairs = pd.DataFrame({side: _genes(table, side) for side in ("ligand", "receptor")}).dropna(how="all")
    halves = pairs[pairs.isna().any(axis=1)]
    if len(halves):
        raise ValueError(f"`pairs` names no partner for {preview(halves.stack().dropna())}. Complete or drop the rows.")
    if pairs.empty:
        raise ValueError("`pairs` holds no pairs.")
    return as_text(pairs).drop_duplicates().reset_index(drop=True)


def _genes(table: pd.DataFrame, side: str) -> pd.Series:
    """Read one side from its best column, and from the next where that is empty."""
    columns = find_columns(table.columns, side)
    if not columns:
        raise ValueError(f"`pairs` needs the columns 'ligand' and 'receptor', but has {preview(table.columns)}.")
    best, other = (as_text(table[name]).reset_index(drop=True) for name in (columns[0], columns[-1]))
    names = best.where(best.notna(), other).astype(object).str.strip().str.removeprefix("COMPLEX:")
    lists = names[names.str.contains("[,;]", na=False)]
    if len(lists) and plain_name(columns[0]) == side:
        remedy = "Join subunits with underscores, or give each pair a row."
        raise ambiguous("`pairs`", repr(lists.iloc[0]), ["a complex", f"several {side}s"], remedy)
    return names.str.replace(r" *[&+,;] *", "_", regex=True).where(names != "")
