"""The report's opening: what was read, and what to distrust."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from unbulk._core.inputs import preview
from unbulk._stats.samples import normal_samples

if TYPE_CHECKING:
    from collections.abc import Iterator, Mapping

    from anndata import AnnData

type Results = Mapping[str, Mapping[str, Any]]

_FEW_SAMPLES = 20  # cell-type tests find almost nothing in fewer
_FEW_READS = 0.7  # of reads on the reference's genes
_NO_CANCER = 0.1  # the probability under which a sample is fitted without cancer
_READING = {
    "unmatched_samples": "Samples without a row in the clinical table",
    "dropped_genes": "Genes dropped, because some samples lack them",
    "summed_genes": "Genes whose repeated rows were summed",
    "restored_genes": "Gene names restored from a spreadsheet's dates",
    "unclear_dates": "Gene names that are dates, and could not be restored",
}


def _fits(results: Results) -> Results:
    return {key: entry for key, entry in results.items() if entry["kind"] == "decomposition"}


def command_run(adata: AnnData, results: Results) -> Mapping[str, Any]:
    """Return what the `unbulk` command noted, unless its fit has been replaced since."""
    run = adata.uns.get("unbulk_command", {})
    return run if run and run["fit"] == results.get("prism", {}).get("id") else {}


def what_was_read(adata: AnnData, results: Results) -> dict[str, str]:
    """Describe the input, and how much of it each decomposition could use."""
    facts, fits = {"Size": f"{adata.n_obs:,} samples and {adata.n_vars:,} genes"}, _fits(results)
    if run := command_run(adata, results):
        facts |= {"Files": preview(run["files"], 5), "Reference": run["reference"]}
    if unit := adata.uns.get("expression_unit"):
        is_converted = unit["source_unit"] != unit["unit"]
        facts["Unit"] = unit["unit"] + f", from {unit['source_unit']}" * is_converted
    elif units := {str(fit["params"]["unit"]) for fit in fits.values() if fit["params"].get("unit")}:
        facts["Unit"] = ", ".join(sorted(units))
    for key, fit in fits.items():
        facts[f"Parts ({key})"] = ", ".join(fit["parts"])
        if "matched_read_share" in fit and {f"{key}_gene", f"{key}_fitted"} <= set(adata.var):
            facts[f"Genes matched ({key})"] = (
                f"{adata.var[f'{key}_gene'].notna().sum():,} are in the reference, and hold "
                f"{fit['matched_read_share']:.1%} of the reads; {adata.var[f'{key}_fitted'].sum():,} were fit to use"
            )
        if absent := [part for part in fit.get("all_parts", ()) if part not in list(fit["parts"])]:
            facts[f"Looked for, not found ({key})"] = ", ".join(absent)
    return facts


def doubts(adata: AnnData, results: Results) -> Iterator[str]:
    """Say what in this object calls for care."""
    # The command's warnings of flagged samples and of missing types are given in full below.
    warned = command_run(adata, results).get("warnings", ())
    yield from (line for line in warned if not line.startswith(("Samples: ", "Some samples have the markers")))
    for name, meaning in _READING.items():
        if len(names := adata.uns.get("read_bulk", {}).get(name, ())):
            yield f"{meaning} ({len(names):,}): {preview(names, 8)}."
    if adata.n_obs < _FEW_SAMPLES:
        yield f"With {adata.n_obs} samples, little can be learned from the cohort, and tests will miss most changes."
    for key, fit in _fits(results).items():
        if len(lacking := fit.get("lacking_types", ())):
            yield (
                f"Missing cell types ({key}): some samples have the markers of {preview(lacking)}, which the "
                "reference lacks. Their reads go to other types. Add them with --complete or complete_reference."
            )
        if (share := fit.get("matched_read_share", 1)) < _FEW_READS:
            yield f"Only {share:.0%} of the reads are on genes of the reference ({key}). The fractions describe those."
        if f"{key}_status" in adata.obs:
            status = adata.obs[f"{key}_status"]
            for reason in status[~status.isin(["converged", "normal sample"])].unique():
                names = adata.obs_names[status == reason]
                yield f"Flagged by {key} as “{reason}” ({len(names):,} of {adata.n_obs:,}): {preview(names, 8)}."
        if (column := f"{key}_cancer_probability") in adata.obs:
            named = fit["params"].get("normal")
            is_known = normal_samples(adata, named if named in adata.obs else None, mod=None)
            if len(without := adata.obs_names[(adata.obs[column] < _NO_CANCER) & ~is_known]):
                yield (
                    f"No cancer was found in {len(without):,} of the samples ({key}): {preview(without, 8)}. If they "
                    "are tumours, run again and say which samples are normal."
                )
