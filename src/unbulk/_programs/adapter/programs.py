"""Learn a part's programmes from a decomposition, score them in any, and store and read them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from unbulk._core.indicator import first_members, indicator
from unbulk._core.inputs import preview, require_known
from unbulk._core.log import logger, warn
from unbulk._core.results import slot_name, write_result
from unbulk._core.subsets import spread_subset
from unbulk._io.genes import match_genes
from unbulk._programs import constants as c
from unbulk._programs.adapter.names import column_names, describe
from unbulk._programs.adapter.rows import read_whole
from unbulk._programs.factorise import factorise
from unbulk._programs.profiles import Layer, log_levels, pool_spots, residuals
from unbulk._programs.rim import depths, follow_rim
from unbulk._programs.scores import arithmetic_levels, composition_slopes, geometric_levels, within_slides
from unbulk._stats.signals import MIN_RELIABILITY, gene_reliability

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from anndata import AnnData

    from unbulk._core.decomposition import Decomposition
    from unbulk._programs.adapter.rows import Rows

KIND = "programs"
_DEPTH = "log reads"


@dataclass(frozen=True)
class Programs:
    """Programmes on one object's genes, with all that is needed to score them in another."""

    part: str
    table: pd.DataFrame  # a row for each programme
    weights: np.ndarray  # genes x programmes
    mean: np.ndarray  # the part's CPM where they were learned; NaN for a gene that is not used
    adjustment: pd.DataFrame  # for each share and for depth: its range and mean, then a slope for each programme
    unit: str
    min_fraction: float
    of_spots: bool  # where they were learned


def learn_programs(
    rows: Rows,
    part: str,
    *,
    n: int | None,
    sets: dict[str, list[str]],
    normal: str | Sequence[bool] | None,
    min_fraction: float,
    rng: np.random.Generator,
) -> tuple[Programs, np.ndarray]:
    """Find the part's programmes, and score them in every row."""
    fit, layer = rows.fit, rows.layer(part)
    covariates, tumours = _covariates(rows, layer), rows.tumours(normal)
    pools = _pools(rows, layer, tumours & (layer.shares >= min_fraction), covariates, part)
    sums, members = layer.pooled(pools), indicator(pools, pools.max() + 1)
    mean = _mean_cpm(sums, fit.covered)
    reliability = np.nan_to_num(gene_reliability(fit, part))
    genes = np.flatnonzero((mean >= c.PSEUDO_CPM) & (reliability >= MIN_RELIABILITY) & ~rows.is_nuisance)
    if len(genes) < c.FEWEST_GENES:
        raise ValueError(
            f"Only {len(genes)} genes speak of {part!r} itself, and programmes need {c.FEWEST_GENES}. Choose a part "
            "with a larger share, or join it to its relatives with `pp.merge_types` and fit again."
        )
    values, pseudocount = log_levels(sums[:, genes], mean[genes], counted=_unit(fit) == "counts")

    def average(table: np.ndarray) -> np.ndarray:
        return members @ table / members.getnnz(axis=1)[:, None]

    pooled, batches = average(covariates.fillna(0).to_numpy()), rows.libraries[first_members(pools)]
    values = residuals(values, pooled, batches)
    varied = np.sort(np.argsort(-values.var(axis=0) * reliability[genes], kind="stable")[: c.N_GENES])
    units = np.arange(len(values)) if rows.are_spots else rows.patients(first_members(pools))
    values, chosen = values[:, varied], genes[varied]
    damping = mean[chosen] / (mean[chosen] + pseudocount)
    own = fit.parts.index(part)
    others = np.delete(pooled[:, : len(fit.parts)], own, axis=1) / pooled[:, [own]]
    search = partial(factorise, others=others, damping=damping)
    if rows.are_spots:
        places = average(depths(rows.coordinates, rows.libraries, layer.shares))
        search = partial(search, n_rounds=c.SPOT_ROUNDS, are_artefacts=partial(follow_rim, places, batches))
    factors = search(values, reliability[chosen], units, n, rng)
    _report(factors.stability, n, part)

    weights, used = np.zeros((len(mean), len(factors.stability))), np.isin(np.arange(len(mean)), genes)
    weights[chosen] = factors.weights
    table = describe(weights[genes], fit.adata.var.iloc[genes], sets).assign(
        stability=factors.stability, variance_explained=factors.explained, reliability=reliability @ weights
    )
    programs = Programs(
        part, table, weights, np.where(used, mean, np.nan), pd.DataFrame(), _unit(fit), min_fraction, rows.are_spots
    )
    scores = _levels(rows, layer, programs, covariates)
    learned = np.isfinite(covariates).all(axis=1).to_numpy() & np.isfinite(scores).all(axis=1) & tumours
    if not rows.are_spots:
        known = covariates[learned]
        slopes = composition_slopes(scores[learned], known.to_numpy())
        adjustment = known.agg(["min", "max", "mean"]).T.join(pd.DataFrame(slopes, known.columns).add_prefix("slope"))
        programs = replace(programs, adjustment=adjustment)
    programs = replace(programs, table=table.assign(offset=scores[learned].mean(axis=0)))
    return programs, _adjusted(scores, programs, covariates)


def project_programs(
    programs: Programs, source: AnnData, rows: Rows, parts: Mapping[str, str], *, center: bool
) -> tuple[Programs, np.ndarray]:
    """Move programmes to another object's genes and parts, and score them there."""
    fit, part = rows.fit, parts[programs.part]
    used, covered = np.flatnonzero(np.isfinite(programs.mean)), np.flatnonzero(fit.covered)
    match = match_genes(fit.adata.var.iloc[covered], source.var.iloc[used])
    ours, theirs = covered[first_members(match.query)], used[first_members(match.target)]
    weights, mean = np.zeros((fit.adata.n_vars, len(programs.table))), np.full(fit.adata.n_vars, np.nan)
    weights[ours], mean[ours] = programs.weights[theirs], programs.mean[theirs]
    found = weights.sum(axis=0) * programs.table.get("weight_found", 1.0)
    weights /= np.where(found >= c.LEAST_FOUND, weights.sum(axis=0), np.inf)
    if (lost := programs.table["name"][found < c.LEAST_FOUND]).size:
        warn(f"The target lacks most of the genes of {preview(lost)}, whose scores are NaN.")
    layer, unit = rows.layer(part), _unit(fit)
    covariates = _covariates(rows, layer)
    # Slopes on shares hold only for the same parts and unit, in bulk.
    adjustment = programs.adjustment.rename(index=parts)
    if center or rows.are_spots or unit != programs.unit or set(adjustment.index) - {*covariates, *fit.all_parts}:
        adjustment = pd.DataFrame()
    if center:
        present = layer.shares >= programs.min_fraction
        libraries = rows.libraries if rows.are_spots else np.arange(len(present)) % c.MOST_ROWS
        own = _mean_cpm(layer.pooled(np.where(present, libraries, -1)), fit.covered) if present.any() else mean
        mean = np.where(np.isfinite(mean), own, np.nan)
    table = programs.table.assign(weight_found=found)
    moved = replace(programs, part=part, table=table, weights=weights, mean=mean, adjustment=adjustment, unit=unit)
    scores = _levels(rows, layer, moved, covariates)
    if center:
        moved = replace(moved, table=moved.table.assign(offset=pd.DataFrame(scores).mean().to_numpy()))
    return moved, _adjusted(scores, moved, covariates)


def write_programs(rows: Rows, key: str, programs: Programs, scores: np.ndarray, method: str, **params: Any) -> None:
    """Store each programme's scores as a column of `obs`, where every other tool and scanpy find them."""
    adata, names = rows.fit.adata, column_names(programs.table["name"])
    uns = {
        "method": method,
        "table": programs.table.reset_index(drop=True),
        "adjustment": programs.adjustment.reset_index(names="covariate"),
        "params": params
        | {"key": rows.fit.key, "part": programs.part, "unit": programs.unit, "min_fraction": programs.min_fraction}
        | {"of_spots": programs.of_spots, "library_key": rows.library_key},
    }
    genes = pd.DataFrame(programs.weights, adata.var_names, [slot_name(key, name) for name in names])
    obs = dict(zip(names, scores.T, strict=True))
    write_result(adata, key, KIND, uns, obs=obs, var={"mean": programs.mean}, varm={"genes": genes})


def read_programs(adata: AnnData, key: str | None) -> tuple[str, Programs, pd.DataFrame]:
    """Return the key, the programmes and their scores."""
    key, entry = read_whole(adata, key, KIND)
    columns, params = [str(name) for name in entry["slots"].get("obs", ())], entry["params"]
    programs = Programs(
        str(params["part"]),
        entry["table"].set_axis(pd.Index(columns, dtype="str")),
        adata.varm[slot_name(key, "genes")].to_numpy(float),
        adata.var[slot_name(key, "mean")].to_numpy(float),
        entry["adjustment"].set_index("covariate"),
        str(params["unit"]),
        float(params["min_fraction"]),
        bool(params["of_spots"]),
    )
    return key, programs, adata.obs[columns].astype(float)


def choose_part(fit: Decomposition, part: str | None) -> str:
    """Return the part that was named, or else the malignant one."""
    if part is None and fit.malignant is None:
        raise ValueError(f"The fit has no malignant part, so name one of {preview(fit.parts)}.")
    require_known(part := str(fit.malignant if part is None else part), fit.parts, "part")
    return part


def _unit(fit: Decomposition) -> str:
    return str(fit.params.get("unit"))


def _covariates(rows: Rows, layer: Layer) -> pd.DataFrame:
    """Return each row's shares and, for counts, its depth."""
    covariates = rows.fit.fractions
    if rows.are_spots or _unit(rows.fit) == "counts":
        reads = layer.times(np.ones((rows.fit.adata.n_vars, 1)))[:, 0]
        covariates[_DEPTH] = np.log(np.where(reads > 0, reads, np.nan) / np.where(layer.shares > 0, layer.shares, 1))
    return covariates


def _pools(rows: Rows, layer: Layer, taken: np.ndarray, covariates: pd.DataFrame, part: str) -> np.ndarray:
    """Code the rows that are learned from, by sample or by pool of spots, and the others as -1."""
    taken = taken & (layer.shares > 0) & covariates.notna().all(axis=1).to_numpy()
    if taken.any():
        taken &= layer.shares >= c.LEAST_RELATIVE_SHARE * np.quantile(layer.shares[taken], 0.9)
    pools = np.where(taken, np.cumsum(taken) - 1, -1)
    if rows.are_spots:
        reads = np.where(taken, np.exp(covariates[_DEPTH]) * layer.shares, 0)
        pools = pool_spots(reads, rows.libraries, rows.coordinates, c.POOL_READS)
    if (n_pools := pools.max() + 1) < c.FEWEST_ROWS:
        what = (
            f"patches of spots with {c.POOL_READS:,} reads of it"
            if rows.are_spots
            else "samples that hold enough of it"
        )
        raise ValueError(
            f"Programmes of {part!r} need {c.FEWEST_ROWS} {what}, but there are {n_pools}. "
            "Learn them in a larger object, and score them here with `tl.project`."
        )
    return pd.Index(spread_subset(n_pools, c.MOST_ROWS)).get_indexer(pools)


def _mean_cpm(sums: Any, covered: np.ndarray) -> np.ndarray:
    totals = sums @ covered.astype(float)
    return covered * (sums.T @ (1e6 / np.where(totals > 0, totals, np.inf))) / np.count_nonzero(totals)


def _levels(rows: Rows, layer: Layer, programs: Programs, covariates: pd.DataFrame) -> np.ndarray:
    """Score the programmes that have genes. Those of spots are scored in bulk as in spots, so that the two agree."""
    present, known = (layer.shares >= programs.min_fraction) & (layer.shares > 0), programs.weights.any(axis=0)
    scores, inputs = (
        np.full((len(present), len(known)), np.nan),
        (layer, programs.weights[:, known], programs.mean, present),
    )
    if rows.are_spots:
        levels = arithmetic_levels(*inputs, rows.libraries)
        scores[:, known] = within_slides(levels, covariates.to_numpy(), rows.libraries)
    else:
        scores[:, known] = arithmetic_levels(*inputs, None) if programs.of_spots else geometric_levels(*inputs)
    return scores


def _adjusted(scores: np.ndarray, programs: Programs, covariates: pd.DataFrame) -> np.ndarray:
    scores, terms = scores - programs.table["offset"].to_numpy(), programs.adjustment
    if terms.empty:
        return scores
    held = (
        covariates.reindex(columns=terms.index, fill_value=0)
        .to_numpy()
        .clip(terms["min"].to_numpy(), terms["max"].to_numpy())
    )
    return scores - (held - terms["mean"].to_numpy()) @ terms.filter(like="slope").to_numpy()


def _report(stability: np.ndarray, n: int | None, part: str) -> None:
    n_stable = (stability >= c.LEAST_STABILITY).sum()
    if n is not None and len(stability) < n:
        raise ValueError(f"{part!r} has only {len(stability)} distinct programmes here. Lower `n`, or leave it out.")
    if not len(stability):
        warn(f"No programme of {part!r} is stable between halves of the data. Pass `n=` to see the best candidates.")
    elif n_stable < len(stability):
        warn(f"Only {n_stable} of the {n} programmes are stable. See `stability` in `get.programs(data).var`.")
    else:
        logger.info("Found %d stable programmes of %r.", n_stable, part)
