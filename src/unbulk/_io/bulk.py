"""Turn a sheet into samples by genes: find which way round it is, and what its labels and preamble say."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePath

import numpy as np
import pandas as pd

from unbulk._core.inputs import preview
from unbulk._core.log import logger, warn
from unbulk._io.clinical import geo_facts
from unbulk._io.columns import ambiguous, find_column, find_columns, holds
from unbulk._io.genes import gene_species, is_known_gene, looks_like_gene
from unbulk._io.samples import alignment_name
from unbulk._io.sheet import Sheet
from unbulk._io.species import HUMAN
from unbulk._io.tables import distinct_names
from unbulk._io.units import QUANTITIES, Label, Unit, whole

_SUMMARY = (
    r"__\w+|N_(unmapped|multimapping|noFeature|ambiguous)|no_feature|ambiguous|too_low_aQual|not_aligned"
    r"|alignment_not_unique|Total|TOTAL|total|Sum|[#!] ?[a-zA-Z_]{2}.*"
)
_SAMPLE_LIKE = re.compile(r"TCGA[-.]|GSM\d|[SE]RR\d|(sample|patient|tumou?r|s)[-_ ]?\d+$", re.IGNORECASE)
_MAY_NAME_UNIT = re.compile(r"count|read|raw|pkm|[tc]pm|normali|strand|scaled|rpm|tmm|log|vst|zsc", re.IGNORECASE)
_PREFERENCE = ("counts", "", "tpm", "fpkm", "cpm", "linear", "logged")  # of a sample's columns; "" names no unit
_MOST_QUANTIFIER_COLUMNS, _EDGE = 16, 30
_MOST_GROUPED = 30  # samples, among which the mean of any group is looked for
_SAME_ORDER = 0.9995  # the rank correlation of one column in two units, as rounding leaves it


@dataclass
class Bulk:
    """Values of samples by genes, as the source has them. Its format may state a `unit`, or its words hint at one."""

    values: np.ndarray
    obs: pd.DataFrame
    var: pd.DataFrame
    sheet: Sheet
    label: Label
    unit: str | None = None


def table_bulk(sheet: Sheet, genes_in: str | None, unit: str | None) -> Bulk:
    """Read a table. The one sample of a quantifier's file has the name ""."""
    if not sheet.names or not len(sheet.labels):
        hint = " GEO keeps RNA-seq values in supplementary files." if "!Sample_" in "".join(sheet.preamble) else ""
        raise ValueError(f"{sheet.where} holds no rows of numbers under a header.{hint}")
    if "" in sheet.names:
        raise ValueError(f"{sheet.where} has a column of numbers without a name. Give each column a header.")
    columns = pd.DataFrame(index=sheet.names)
    if (genes_in or _genes_in(sheet)) == "columns":
        obs, values = named_rows(sheet, as_columns=False)
        return _move_sample_facts(Bulk(values, obs, columns, sheet, sheet_label(sheet)), is_wide=True)
    var, values = named_rows(sheet)
    corner = sheet.labels.columns[0]
    are_names = holds(corner, "corner", "row_number", "probe") and not var.index[:500].str.match(r"0$|\d+\.\d+$").any()
    if not are_names and var.index.str.fullmatch(r"[\d.]+").all():
        raise ValueError(f"{sheet.where} has no gene names, unless in {corner!r}. If so, call that column `gene_id`.")
    facts = {row[0]: row[1:] for row in sheet.subheader} | geo_facts(sheet.preamble, sheet.separator, len(columns))
    bulk = _one_column_a_sample(Bulk(values, columns.assign(**facts), var, sheet, sheet_label(sheet)), unit)
    if len(bulk.obs) == 1 and find_column(var.columns, "probe") is None and 1 < var.index.nunique() <= len(var) / 2:
        remedy = "Has it a row for each gene and sample? Pivot it to a column for each sample, and pass the DataFrame."
        raise ValueError(f"{sheet.where} repeats its names, such as {var.index[var.index.duplicated()][0]!r}. {remedy}")
    stems = bulk.obs.index.map(alignment_name)
    if not stems.equals(bulk.obs.index) and stems.is_unique:
        bulk.obs = bulk.obs.assign(file=bulk.obs.index).set_axis(stems)
    return _move_sample_facts(bulk, is_wide=False)


def sheet_label(sheet: Sheet) -> Label:
    """Find a unit in the file's name, else in its corner cell or title. Arrays' positive values are log2."""
    title = " ".join(line for line in sheet.preamble if len(line) < 200 and not line.startswith("!"))
    labels = [Label.parse(words) for words in (PurePath(sheet.where).name, *sheet.labels.columns[:1], title)]
    is_array_format = any(line.startswith(("#1.", "!Series")) for line in sheet.preamble)
    if is_array_format and not labels[0].quantity and np.nanmin(sheet.values) > 0:
        labels.append(Label("linear", "log2" if np.nanmax(sheet.values) > 8 else None))
    return Label(*(next(filter(None, parts), None) for parts in zip(*labels, strict=True)))


def require_samples(bulk: Bulk, *, may_be_counts: bool) -> None:
    """Refuse a statistic or a second unit among the samples, and a sample among the statistics, whatever its name."""
    genes = slice(None, None, max(1, len(bulk.var) // 500))
    some = pd.DataFrame(bulk.values[:, genes].T, columns=bulk.obs.index).loc[:, ~bulk.obs.index.duplicated()]
    n_known, n_fractions = (some.abs() > 0).sum(), (~whole(some)).sum()
    is_stray = (n_fractions > 0.95 * n_known) & (n_known >= 20) & may_be_counts & ((n_fractions == 0).mean() >= 0.5)
    if len(some) >= 200 and some.shape[1] > 2:
        likeness = _likeness(some, some.median(axis=1))
        is_stray |= (likeness < 0.3) & (likeness.median() > 0.8) & (n_known > len(some) / 2)  # not a failed library
        is_stray |= _are_derived(some.where(np.isfinite(some), 0).astype(float))
    aside = [name for name in bulk.var if not (bulk.unit or holds(name, "only_statistic"))]
    doubtful = [*some.columns[is_stray], *(name for name in aside if _is_sample(name, bulk, some, genes))]
    if doubtful:
        remedy = "Remove a statistic or a second unit. Rename a sample that is named like a statistic."
        raise ambiguous(bulk.sheet.where, preview(doubtful, 5), ["statistics of the genes", "samples"], remedy)


def _likeness(columns: pd.DataFrame, other: pd.Series) -> pd.Series:
    """Return each column's rank correlation with another, 0 for a constant one."""
    ranks = pd.DataFrame(np.column_stack([columns, other])).rank()
    scores = ((ranks - ranks.mean()) / ranks.std(ddof=0)).fillna(0).to_numpy()
    return scores[:, -1] @ scores[:, :-1] / columns.count().clip(lower=1)


def _are_derived(some: pd.DataFrame) -> np.ndarray:
    """Mark the sum or mean of the other columns, the mean of a group, and an `A_scaled` that ranks just as `A` does."""
    values, found = some.to_numpy(), np.zeros(some.shape[1], bool)
    rounding = np.where(whole(values).all(axis=0), 0.51, 0.02)
    for summary in (values.sum(axis=1) / 2, values.mean(axis=1))[: 2 * (len(found) > 3)]:
        is_summary = np.abs(values.T - summary).max(axis=1) < rounding
        found |= is_summary & (is_summary.sum() == 1) & (summary.max() > 10)
    for i, (name, column) in enumerate(zip(some, values.T, strict=True)):
        stems = {re.sub(affix, "", name) for affix in (r"^[^\W_]+[\W_]+", r"[\W_]+[^\W_]+$")}
        if twins := [stem for stem in stems - {name} if stem in some and (some[stem] != column).any()]:
            found[i] |= _likeness(some[twins], some[name]).max() > _SAME_ORDER
        if 3 < len(found) <= _MOST_GROUPED:
            weights = np.abs(np.linalg.lstsq(others := np.delete(values, i, axis=1), column)[0])
            group = others[:, weights >= weights.max() / 2]
            found[i] |= np.abs(group.mean(axis=1) - column).max() < rounding[i] < np.ptp(group, axis=1).max() / 20
    return found


def _is_sample(name: str, bulk: Bulk, some: pd.DataFrame, genes: slice) -> bool:
    """Whether a column of var follows the samples on their scale, and is no sum, mean, extreme or spread of theirs."""
    own = pd.to_numeric(bulk.var[name][genes], errors="coerce")
    is_on_scale = (own > 0).sum() >= 20 and (total := some.sum().median()) / 50 < own.sum() < 50 * total
    if not is_on_scale or (whole(some).all(axis=None) and not whole(own).all()):
        return False
    like_median, like_sd = _likeness(pd.concat([some.median(axis=1), some.std(axis=1)], axis=1), own)
    column, rounding = pd.to_numeric(bulk.var[name], errors="coerce"), 0.51 if whole(own).all() else 0.02
    under, over = np.fmin.reduce(bulk.values) - column, column - np.fmax.reduce(bulk.values)
    is_summary = max(under.max(), over.max()) < rounding or over.min() > -rounding or like_sd > _SAME_ORDER
    return like_median > 0.7 and not is_summary


def _one_column_a_sample(bulk: Bulk, unit: str | None) -> Bulk:
    """Set statistics aside, and choose among the columns that give one sample in several units."""
    names, where = bulk.obs.index, bulk.sheet.where
    samples, kinds = map(np.array, zip(*map(_sample_and_kind, names), strict=True))
    aside = names.isin(find_columns(names, "statistic", "only_statistic", "test"))
    aside |= names.isin(find_columns(names, "short_statistic")) & (aside.any() | (names.str.len() > 6))
    aside |= names.isin(["t", "B", "F", "LR"]) & (find_column(names, "limma") is not None)
    if aside.all() and find_column(names, "limma", "test") is not None:
        raise ValueError(f"{where} holds a test's results ({preview(names, 6)}), and no samples.")
    aside &= ~aside.all()  # such as the mean of each cell type
    is_bare = samples == ""
    is_quantifier = 1 < is_bare.sum() <= len(names) <= _MOST_QUANTIFIER_COLUMNS
    if is_firehose := bulk.obs.shape[1] == 1 and _sample_and_kind(str(bulk.obs.iloc[0, 0]))[0] == "":
        kinds, bulk.obs = np.array([_sample_and_kind(cell)[1] for cell in bulk.obs.iloc[:, 0]]), bulk.obs[[]]
        bulk.var = bulk.var.drop(columns=[name for name in bulk.var if name.startswith(tuple(names))])
    offered = ~(aside | (is_bare & (len(names) > 1)))
    if is_quantifier:
        offered = names.isin([find_column(names, kind) for kind in QUANTITIES])
    elif bulk.var.shape[1] or not offered.all():
        bulk.var = bulk.var.assign(**dict(zip(names[~offered], bulk.values[~offered], strict=True)))
        logger.info("Moved to var, as facts about the genes: %s.", preview(bulk.var.columns))
    present = [kind for kind in _PREFERENCE if kind in kinds[offered]]
    asked = [kind for kind in (Unit.parse(unit).quantity, "") if kind in present] if unit and present[1:] else present
    if not asked:
        raise ValueError(f"{where} has columns of {preview(present)}, but no {unit}. Correct `unit=`, or leave it out.")
    chosen = offered & (kinds == asked[0])
    if not set(samples[offered]) <= set(samples[chosen]):
        examples = [f"{kind or 'unnamed'}, as in {names[offered & (kinds == kind)][0]}" for kind in present]
        raise ambiguous(where, "its unit", examples, "Give all samples one unit, or take the units out of their names.")
    if present[1:] and not is_quantifier:
        logger.info("Of each sample's columns, reading those like %r; `unit=` picks others.", names[chosen][0])
    own = Label.parse(names[chosen][0]) if asked[0] == "logged" else Label(asked[0] or None)
    bulk.label = Label(own.quantity or (None if present[1:] else bulk.label.quantity), own.log or bulk.label.log)
    bulk.unit = asked[0] if is_quantifier or is_firehose else None
    bulk.obs = bulk.obs.set_axis(samples.tolist() if present[1:] or is_bare.all() else names)[chosen]
    bulk.values = bulk.values if chosen.all() else bulk.values[chosen]
    return bulk


def _sample_and_kind(name: str) -> tuple[str, str]:
    """Split a column's name, such as "S1_FPKM", "count.S1" or "TPM", into its sample and its quantity."""
    if _MAY_NAME_UNIT.search(name):
        cuts = [(name[: gap.start()], name[gap.end() :]) for gap in re.finditer(r"([^\w)]|_)+", name)]
        for sample, word in [("", name), *cuts, *((after, before) for before, after in reversed(cuts))]:
            if kind := next((kind for kind in (*QUANTITIES, "logged") if holds(word, kind)), None):
                return sample, kind
    return name, ""


def named_rows(sheet: Sheet, *, as_columns: bool = True) -> tuple[pd.DataFrame, np.ndarray]:
    """Return the named labels and the numbers, without empty rows, notes and summaries such as __no_feature."""
    names, labels = _names(sheet)
    keep = ~(names.str.fullmatch(_SUMMARY, na=False) | (names == names.name)).to_numpy(bool)  # or the header once more
    gaps = np.flatnonzero(np.isnan(sheet.values[:, :1]).all(axis=1))
    empty = gaps[np.isnan(sheet.values[gaps]).all(axis=1)]
    keep[empty] &= ~names.iloc[empty].fillna(" ").str.contains(r" |^\W+$").to_numpy(bool)  # notes
    if (n_unnamed := int((names.isna() & keep).sum())) and not as_columns:
        raise ValueError(f"{sheet.where} has {n_unnamed} rows of numbers without a sample name. Name or remove them.")
    if n_unnamed:
        warn(f"{sheet.where} has {n_unnamed} rows without a gene name; they are called unnamed_<row>.")
        names = names.where(names.notna(), [f"unnamed_{row + 1}" for row in range(len(names))])
    kept = np.flatnonzero(keep)
    is_one_run = len(kept) and kept[-1] - kept[0] + 1 == len(kept)  # summaries come first or last: no copy is needed
    values = sheet.values[kept[0] : kept[-1] + 1] if is_one_run else sheet.values[kept]
    facts = labels.set_axis(pd.Index(names).rename(None))[keep]
    return facts.dropna(axis="columns", how="all"), values.T if as_columns else values


def _names(sheet: Sheet) -> tuple[pd.Series, pd.DataFrame]:
    """Return the rows' names and their other labels, without empty columns and the row numbers of R and pandas."""
    labels = sheet.labels.dropna(axis="columns", how="all")
    if labels.shape[1] > 1 and holds(labels.columns[0], "row_number", "id"):
        numbers, names = labels.iloc[:, 0].dropna(), labels.iloc[:, 1].dropna()
        # Rows keep their numbers through filtering and sorting. Entrez ids are far larger.
        counts_rows = numbers.str.fullmatch(r"\d{1,9}").all() and numbers.astype(int).max() <= 20 * len(numbers)
        if counts_rows and (holds(names.name, "corner") or (names.is_unique and numbers.iloc[0] in ("0", "1"))):
            labels = labels.iloc[:, 1:]
    first = labels.columns[:1] if sheet.starts_with_labels else []
    known = find_columns(labels.columns, "gene_id", "row_name", "symbol", "entrez", "sample", "patient")
    ranked = [name for name in dict.fromkeys([*first, *known, *labels]) if not holds(name, "description")]
    if not ranked:
        raise ValueError(f"{sheet.where} has no column of gene or sample names. Text columns: {preview(labels)}.")
    fallback = next((name for name in known if name != ranked[0]), ranked[0])  # cBioPortal has genes with an id alone
    return labels[ranked[0]].fillna(labels[fallback]), labels.drop(columns=ranked[0])


def _genes_in(sheet: Sheet) -> str:
    """Decide by the names on both axes, else by the corner cell, else by the shape."""
    if len(find_columns(sheet.names[:_MOST_QUANTIFIER_COLUMNS], *QUANTITIES)) > 1:
        return "rows"
    row_names = _names(sheet)[0]
    if abs(lead := gene_likeness(sheet.names) - gene_likeness(row_names.dropna().tolist())) > 0.3:
        return "columns" if lead > 0 else "rows"
    if holds(row_names.name, "gene_corner"):
        return "rows"
    # Xena writes "sample" over its genes, so that word counts only in a table that is wider than long.
    widest = len(row_names) * (1 if holds(row_names.name, "sample", "patient") else 2)
    axis = "columns" if len(sheet.names) > widest else "rows"
    logger.info("The names do not show which are genes; taking the %s. `genes_in=` changes that.", axis)
    return axis


def gene_likeness(names: Sequence[str]) -> float:
    """Return the share of names that are like genes, less the share that are like samples."""
    some = names[:: max(1, len(names) // 200)]
    return float(looks_like_gene(some).mean() - np.mean([bool(_SAMPLE_LIKE.match(name)) for name in some]))


def _move_sample_facts(bulk: Bulk, *, is_wide: bool) -> Bulk:
    """Move an age, a total or the like to obs: known names at either end and, in a wide table, words among symbols."""
    names = bulk.var.index
    is_fact = names.isin([name for name in (*names[:_EDGE], *names[-_EDGE:]) if holds(name, "sample_fact")])
    if is_wide and 0 < (is_word := np.asarray(names.str.fullmatch(r"[A-Za-z][a-z_ ]+"), bool)).mean() <= 0.5:
        others = names[~is_word][:500]
        is_human = gene_species(pd.DataFrame(index=others)) == HUMAN  # a mouse's symbols look like words
        is_fact |= is_word & is_human & (is_known_gene(others).mean() >= 0.5)
    if is_fact.any():
        logger.info("%s are no genes, and go to obs.", preview(names[is_fact]))
        bulk.obs[distinct_names(names[is_fact])] = bulk.values[:, is_fact]
        bulk.values, bulk.var = bulk.values[:, ~is_fact], bulk.var[~is_fact]
    return bulk
