"""For each kind of result: its figures, how to read them, and its tables."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pandas as pd

from unbulk import get, pl
from unbulk._core.decomposition import read_decomposition
from unbulk._core.inputs import modality, obs_column, obs_groups, obs_holders
from unbulk._core.results import read_result
from unbulk.get._specificity import leading, type_contrasts
from unbulk.pl._report._page import MOST_SAMPLES, Section

if TYPE_CHECKING:
    from collections.abc import Callable

    from unbulk._core.inputs import Data
    from unbulk.pl._report._checks import Results

_FDR = 0.05
_MOST_GROUPS = 6  # that get figures of their own
_MOST_MAPS = 2
_STACKED = (
    "Each colour is a part's fraction of the RNA, which is not its fraction of the cells: large cells hold more RNA."
)


def sections(data: Data, results: Results, mod: str | None) -> list[Section]:
    """Lay out the results, in the order of `_KINDS`. One that its getter refuses has the reason as its `refusal`."""
    found = []
    for kind, (title, fill) in _KINDS.items():
        keys = [key for key, entry in results.items() if entry["kind"] == kind]
        for key in keys:
            section = Section(data, mod, key, results[key], f"{title} ({key})" if len(keys) > 1 else title)
            try:
                read_result(modality(data, mod), key, kind)
                fill(section)
            except (ValueError, KeyError) as error:
                section.refusal = str(error.args[0])
            found.append(section)
    return found


def _significant(table: pd.DataFrame, what: str) -> str:
    hits, tests = (table["padj"] < _FDR).sum(), table["padj"].notna().sum()
    return f"{hits:,} of {tests:,} tests of {what} pass a false discovery rate of {_FDR:.0%}."


def _best(table: pd.DataFrame) -> pd.DataFrame:
    return table.dropna(subset="pvalue").sort_values(["padj", "pvalue"])


def _own_columns(section: Section) -> pd.DataFrame:
    obs = modality(section.data, section.mod).obs
    own = obs[[name for name in section.entry["slots"].get("obs", ()) if name in obs]]
    return own.rename(columns=lambda name: name.removeprefix(f"{section.key}_"))


def _decomposition(section: Section) -> None:
    shares, adata = section.call(get.fractions)[list(section.entry["parts"])], modality(section.data, section.mod)
    means = shares.mean().sort_values(ascending=False).dropna()
    section.summary = (
        f"The largest mean fractions: {', '.join(f'{part} {mean:.0%}' for part, mean in means[:4].items())}."
    )
    section.draw(f"Samples run from left to right. {_STACKED}", pl.fractions)
    if section.entry["params"].get("spots") and "spatial" in adata.obsm:
        section.draw("Each spot's fraction of the largest part, on the tissue.", pl.spatial, means.index[0])
    section.tabulate("Fractions of RNA in each sample", shares.round(4), index="sample", most=MOST_SAMPLES)
    section.tabulate("How each sample was fitted", _own_columns(section), index="sample", most=MOST_SAMPLES)
    if len(section.entry.get("states", ())) > shares.shape[1]:
        states = section.call(get.fractions, level="state").describe().T[["mean", "50%", "min", "max"]]
        section.tabulate("Fractions of cell states", states.rename(columns={"50%": "median"}), index="state")
    if f"{section.key}_excess" in adata.var:
        caption = "Reads that the reference cannot explain. A sample far above the others may hold a missing cell type."
        section.draw(caption, pl.misfit, n_top=3)
        caption = "Genes that the reference explains least: markers of one cell type mean that it is missing"
        section.tabulate(caption, section.call(get.unexplained_genes), index="gene")
    if section.entry["method"] == "tumeric":
        caption = "Each gene's cohort mean in cancer and in stroma. Genes far from the diagonal belong to one of them."
        section.draw(caption, pl.specific_genes)
        section.tabulate("The most specific genes", leading(type_contrasts(section.call(read_decomposition)), 100))


def _comparison(section: Section) -> str:
    params = section.entry["params"]
    against = "" if params.get("reference") is None else f", against {params['reference']}"
    return f"By {params['groupby']}{against}."


def _composition(section: Section) -> None:
    table, params = section.call(get.composition), section.entry["params"]
    section.summary = f"{_comparison(section)} {_significant(table, 'fractions')}"
    section.draw(
        "The change in each part's fraction relative to the others, with its interval. Fractions sum to one, so "
        "when one part falls the others rise.",
        pl.composition,
    )
    is_column = params["groupby"] in obs_holders(section.data, section.mod)
    if is_column and obs_column(section.data, params["groupby"], mod=section.mod).nunique() <= _MOST_GROUPS:
        caption = "The fractions in each group, before any adjustment."
        section.draw(caption, pl.fractions, groupby=params["groupby"], key=params["key"])
    section.tabulate("Tests of fractions", table)


def _differential(section: Section) -> None:
    table = section.call(get.differential)
    section.summary = f"{_comparison(section)} {_significant(table, 'a gene in a cell type')}"
    called = table[table["padj"] < _FDR]
    for group in table["group"].unique()[:_MOST_GROUPS]:
        section.draw(
            f"{group}: genes that changed within each cell type, beyond what the fractions explain. Rare types show "
            "few changes because little of them can be seen, and not because they are steady.",
            pl.differential,
            group=group,
        )
        for part in called.loc[called["group"] == group, "cell_type"].mode()[:1]:
            caption = f"{group}: each gene's change in {part}, the type with the most. Higher is more certain."
            section.draw(caption, pl.differential, part, group=group)
    columns = ["group", "gene", "symbol", "cell_type", "verdict", "log2fc", "lower", "upper", "pvalue", "padj", "share"]
    section.tabulate("Genes, most significant first", _best(table).filter(columns))
    changed = table[table["padj_any"] < _FDR].drop_duplicates(["group", "gene"]).sort_values("pvalue_any")
    if len(changed):
        columns = ["group", "gene", "symbol", "likeliest_type", "log2fc_any", "pvalue_any", "padj_any"]
        section.tabulate("Genes that changed beyond composition, in whichever type", changed.filter(columns))


def _crosstalk(section: Section) -> None:
    table = section.call(get.crosstalk, expressed=True)
    section.summary = "Scores show which parts could signal to each other. They are no proof that they do."
    groups = [str(group) for group in table["group"].unique()]
    if groupby := section.entry["params"].get("groupby"):
        order = obs_groups(section.data, groupby, mod=section.mod).cat.categories
        groups = [group for group in order if group in groups] or groups
    for group in groups[:_MOST_GROUPS]:
        caption = "Colour is a direction's share of a pair's signal, and size how strongly its two genes are expressed."
        section.draw(f"{group}: {caption}" if len(groups) > 1 else caption, pl.crosstalk, group=group)
    columns = ["group", "ligand", "receptor", "source", "target", "rc", "rc_lower", "rc_upper", "magnitude", "support"]
    ranked = table.assign(is_bounded=table["rc_lower"].notna()).sort_values(["is_bounded", "support"], ascending=False)
    section.tabulate("Scores, best supported first", ranked.filter(columns))
    for group in groups[1:_MOST_GROUPS]:
        try:
            tests = section.call(get.crosstalk_contrasts, group, groups[0])
        except ValueError as error:
            section.summary += f" {group} was not compared with {groups[0]}: {error}"
        else:
            section.summary += f" {group} against {groups[0]}: {_significant(tests, 'scores')}"
            section.tabulate(f"{group} against {groups[0]}, most significant first", tests)


def _survival(section: Section) -> None:
    table = section.call(get.survival)
    features = str(section.entry["params"]["kind"]).replace("transcriptome", "genes")
    section.title, section.summary = f"Survival by {features}", _significant(table, features)
    section.title += f" ({section.key})" * (section.key not in ("survival", f"survival_{features}"))
    if len(tested := _best(table)):
        section.draw(
            "A hazard ratio above 1 means that patients with more of a feature have the event sooner. The best of many "
            "features looks good by chance, so go by the false discovery rate, padj.",
            pl.survival,
        )
    columns = ["feature", "symbol", "cell_type", "hazard_ratio", "lower", "upper", "pvalue", "padj", "n", "n_events"]
    table = tested.filter([*columns, "ph_pvalue"]) if len(tested) else table.filter(["feature", "cell_type", "status"])
    section.tabulate("Cox models, most significant first", table)


def _simple(
    plot: str, caption: str, table: Callable[[Section], pd.DataFrame], index: str | None = None
) -> Callable[[Section], None]:
    """Show a result as one figure and one table."""

    def fill(section: Section) -> None:
        most = {"most": MOST_SAMPLES} if index == "sample" else {}
        section.tabulate("Table", table(section), index=index, **most)
        section.draw(caption, getattr(pl, plot))

    return fill


def _regions(section: Section) -> None:
    section.draw("The edge is where cancer meets stroma.", pl.spatial, color=section.key, key=None)
    section.tabulate("Spots", _own_columns(section)[section.key].value_counts().to_frame("spots"), index="region")


def _spatial_crosstalk(section: Section) -> None:
    table = section.call(get.spatial_crosstalk)
    pairs = table.dropna(subset="pvalue").drop_duplicates(["ligand", "receptor"])
    n_adjusted, n_together = (pairs.filter([name]).lt(_FDR).to_numpy().sum() for name in ("padj", "coloc_padj"))
    section.summary = (
        f"Of {len(pairs):,} pairs, {n_adjusted:,} rise together beyond what the cell types' fractions explain (padj), "
        f"at a false discovery rate of {_FDR:.0%}."
    )
    if n_together:
        section.summary += f" {n_together:,} are found in the same places, for whatever reason (coloc_padj)."
    test = "coloc_" if n_together and not n_adjusted else ""
    pairs = pairs.sort_values(f"{test}pvalue", kind="stable")
    for _, row in pairs.head(_MOST_MAPS).iterrows():
        caption = (
            f"Where {row['ligand']} meets {row['receptor']} ({test}padj = {row[f'{test}padj']:.2g}). Its strongest "
            f"direction is from {row['source']} to {row['target']}."
        )
        section.draw(caption, pl.spatial, pair=(row["ligand"], row["receptor"]))
    section.tabulate("Each pair's strongest direction, most significant first", pairs if len(pairs) else table)


_KINDS: dict[str, tuple[str, Callable[[Section], None]]] = {
    "decomposition": ("What the samples are made of", _decomposition),
    "purity": (
        "Purity",
        _simple("purity", "The estimated fraction of cancer cells, in rising order.", _own_columns, "sample"),
    ),
    "copy_number": (
        "Copy number",
        _simple("copy_number", "Gains are red and losses blue. Impure tumours look paler.", _own_columns, "sample"),
    ),
    "composition": ("Differences in composition", _composition),
    "differential": ("Differences within cell types", _differential),
    "crosstalk": ("Crosstalk", _crosstalk),
    "survival": ("Survival", _survival),
    "enrichment": (
        "Enriched gene sets",
        _simple(
            "enrichment",
            "A positive score is higher in the tested part, and a dot marks a significant set.",
            lambda section: section.call(get.enrichment).sort_values("pvalue").drop(columns="leading_edge"),
        ),
    ),
    "signatures": (
        "Pathway activity",
        _simple(
            "signatures",
            "Each set's activity relative to the other samples. An unreliable set mostly repeats the reference.",
            lambda section: section.call(get.signatures, summary=True),
        ),
    ),
    "subtypes": (
        "Subtypes",
        _simple(
            "subtypes",
            "Bars that differ show subtypes that follow what the samples are made of, more than their cancer cells.",
            _own_columns,
            "sample",
        ),
    ),
    "programs": (
        "Gene programmes",
        _simple(
            "programs",
            "Each programme's score in each sample, beside its leading genes. Trust the stable ones most.",
            lambda section: section.call(get.programs).var,
        ),
    ),
    "niches": (
        "Niches",
        _simple(
            "niches",
            "What each niche is rich in. With a stability under 0.6, its border with the others is arbitrary.",
            lambda section: section.call(get.niches, summary=True),
            "niche",
        ),
    ),
    "specificity": (
        "Specific genes",
        _simple(
            "specificity",
            "Specificity runs from 0, if all types express a gene alike, to 1, if only one does.",
            lambda section: section.call(get.specificity).sort_values("specificity", ascending=False),
        ),
    ),
    "variance_explained": (
        "Variance that is composition",
        _simple(
            "variance_explained",
            "A good decomposition leaves less of a gene's variance to composition than the bulk has.",
            lambda section: section.call(get.variance_explained).sort_values("before", ascending=False),
        ),
    ),
    "regions": ("Regions", _regions),
    "spatial crosstalk": ("Crosstalk in neighbourhoods", _spatial_crosstalk),
}
