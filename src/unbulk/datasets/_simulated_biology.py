"""The invented biology that the simulated cells, bulk samples and sections share."""

from __future__ import annotations

from dataclasses import dataclass, replace
from importlib.resources import files

import numpy as np
import pandas as pd

from unbulk._io.species import HUMAN
from unbulk.datasets._simulated_genes import HOUSEKEEPING, MARKERS, NAMED_GENES, PROGRAMMES, STATES, TYPES

MIN_GENES = 600
RNA_PER_CELL = np.array([1.3, 1.3, 1.0, 1.2, 0.5, 0.6])
STATE_TYPE = np.array([TYPES.index(kind) for kind, _ in STATES])
# The standard deviation of a gene's natural log between patients, by type: cancer cells differ most.
_PATIENT_SD = np.array([0.4, 0.2, 0.15, 0.2, 0.15, 0.15])


@dataclass(frozen=True)
class Biology:
    """What each type expresses, and what changes it. Effects are natural logs, with genes on the last axis."""

    genes: pd.Index
    length: np.ndarray
    log_profiles: np.ndarray
    state_effects: np.ndarray
    variability: np.ndarray
    treatment_effect: np.ndarray
    subtype_effect: np.ndarray
    hypoxia_effect: np.ndarray
    platform_effect: np.ndarray

    def patients(self, basal: np.ndarray, hypoxia: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw patients x types x genes log profiles, given each patient's subtype and hypoxia."""
        noise = rng.standard_normal((len(basal), *self.log_profiles.shape))
        profiles = self.log_profiles + noise * _PATIENT_SD[:, None] * self.variability
        profiles[:, 0] += np.outer(basal - 0.5, self.subtype_effect) + np.outer(hypoxia, self.hypoxia_effect)
        return profiles

    def mix_states(self, n_patients: int, rng: np.random.Generator) -> np.ndarray:
        """Draw each patient's mix of states, and return its patients x types x genes effect."""
        weights = rng.gamma(4.0, size=(n_patients, 1, len(STATES))) * np.eye(len(TYPES))[:, STATE_TYPE]
        return np.log(shares(weights) @ np.exp(self.state_effects))


def shares(values: np.ndarray) -> np.ndarray:
    """Scale the last axis to sum to one."""
    return values / values.sum(axis=-1, keepdims=True)


def draw_biology(n_genes: int, rng: np.random.Generator) -> Biology:
    """Draw the profiles and effects of the named genes, and of as many others as make up `n_genes`."""
    if n_genes < MIN_GENES:
        raise ValueError(f"`n_genes` must be at least {MIN_GENES}, to hold the genes that have a role, not {n_genes}.")
    genes = pd.Index([*NAMED_GENES, *_other_symbols(n_genes - len(NAMED_GENES))])
    log_profiles = _log_profiles(genes, rng)
    others = np.arange(len(NAMED_GENES), n_genes)
    # A change can only be seen in a gene that cancer cells express, and the few highest would shift all the shares.
    visible = others[(log_profiles[0, others] > 0) & (log_profiles[0, others] < 2.5)]
    treated, subtyped = np.array_split(rng.permutation(visible)[: n_genes // 20], 2)

    def effect(up: str, down: str, extra: np.ndarray) -> np.ndarray:
        sign = genes.isin(PROGRAMMES[up]).astype(float) - genes.isin(PROGRAMMES[down])
        sign[extra] = np.resize([1, -1], len(extra))
        return sign * np.log(2) * rng.uniform(1.0, 2.0, n_genes)

    length = np.exp(rng.normal(np.log(3000), 0.6, n_genes)).round()
    biology = Biology(
        genes=genes,
        length=length,
        log_profiles=log_profiles,
        state_effects=np.array([np.where(genes.isin(raised), np.log(4), 0) for raised in STATES.values()]),
        variability=np.where(genes.isin(HOUSEKEEPING), 0.25, rng.lognormal(-0.05, 0.3, n_genes)),
        treatment_effect=effect("interferon", "proliferation", treated),
        subtype_effect=1.5 * effect("basal", "luminal", subtyped),
        hypoxia_effect=genes.isin(PROGRAMMES["hypoxia"]) * rng.uniform(0.4, 0.7, n_genes),
        platform_effect=0.5 * np.log(length / 3000) + rng.normal(0, 0.35, n_genes),
    )
    return replace(biology, genes=_named_by_abundance(biology))


def gene_levels() -> pd.Series:
    """Return genes' usual ranks in real tumours, as normal scores; those that tell most of purity come first."""
    with files("unbulk").joinpath("_data", "gene_levels.npz").open("rb") as file, np.load(file) as saved:
        return pd.Series(saved["levels"], saved["genes"].astype(str))


def _named_by_abundance(biology: Biology) -> pd.Index:
    """Deal the other genes' symbols anew, so that genes which are abundant in real tumours are abundant here too."""
    others = slice(len(NAMED_GENES), None)
    real = gene_levels().reindex(biology.genes[others])
    level = np.logaddexp(biology.log_profiles[0], biology.log_profiles[1:].mean(axis=0)) + biology.platform_effect
    ascending = real.sort_values(na_position="first", kind="stable").index
    return pd.Index([*NAMED_GENES, *ascending[level[others].argsort().argsort()]])


def _other_symbols(count: int) -> list[str]:
    """Take protein-coding genes in the order of their Ensembl ids, and make up names if those run out."""
    table = HUMAN.table.to_pandas().sort_values("ensembl")
    symbols = table.loc[table["gene_type"] == "protein_coding", "symbol"].dropna().drop_duplicates()
    real = symbols[~symbols.isin(NAMED_GENES)].iloc[:count].tolist()
    return real + [f"GENE{number}" for number in range(len(real), count)]


def _log_profiles(genes: pd.Index, rng: np.random.Generator) -> np.ndarray:
    named = np.arange(len(genes)) < len(NAMED_GENES)
    level = np.where(named, rng.normal(1.0, 0.6, len(genes)), rng.normal(0, 1.3, len(genes)))
    by_type = rng.normal(0, 0.5, (len(TYPES), len(genes)))
    # Relatives resemble each other: the two stromal types, and the two lymphocytes.
    by_type += rng.normal(0, 0.4, (4, len(genes)))[[0, 1, 1, 2, 3, 3]]
    by_type[:, named] *= 0.5
    by_type += np.log(6) * (rng.random(by_type.shape) < 0.02) * ~named

    markers = genes.get_indexer(list(MARKERS))
    expressed = np.array([[kind in types for types in MARKERS.values()] for kind in TYPES])
    by_type[:, markers] += np.where(expressed, 1.0, -4.0)
    by_type[1:, genes.isin([*PROGRAMMES["basal"], *PROGRAMMES["luminal"], *PROGRAMMES["proliferation"]])] -= 1.5
    by_type[:, genes.isin(HOUSEKEEPING)] = 2.0
    return level + by_type
