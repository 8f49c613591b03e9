"""Run the DNA callers on tumours."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from unbulk._core.blocks import map_items
from unbulk._purity.abscnseq import call_abscnseq
from unbulk._purity.ascat import call_ascat, is_balanced
from unbulk._purity.genome import Call
from unbulk._purity.joint import call_joint
from unbulk._purity.methods import OTHER_SD, TYPICAL_SD, Method
from unbulk._purity.purbayes import call_purbayes

if TYPE_CHECKING:
    from collections.abc import Collection, Sequence

    from unbulk._purity.genome import Segments, Variants
    from unbulk._purity.purbayes import Criterion

DNA_METHODS = ("abscnseq", "purbayes", "ascat", "joint")
NO_TUMOUR = "no sign of a tumour in the DNA: a flat genome and almost no variants"
VAF_STATES = ("loss", "neutral", "gain", "unknown")
VAF_EDGES = np.linspace(0, 1, 41)
_WITHIN_JOINT = ("abscnseq", "purbayes", "ascat")  # callers that read nothing that `joint` does not
_NEUTRAL_WITHIN = 0.1  # log2 ratio from the genome's median
_FEW_VARIANTS = 3


@dataclass(frozen=True)
class DnaCallers:
    """The chosen callers and their settings."""

    methods: Collection[str]
    gamma: float | None = None
    het_vaf: float = 0.5
    criterion: Criterion = "ped"

    def __call__(self, tumour: tuple[Segments, Variants]) -> dict[str, Call]:
        """Return each chosen caller's answer for one tumour."""
        segments, variants = tumour
        if not len(segments) and not len(variants):
            return dict.fromkeys(self.methods, Call(note="no DNA data for this sample"))
        calls = {}
        if "ascat" in self.methods:
            calls["ascat"] = call_ascat(segments, gamma=self.gamma or 1.0)
            if segments.is_flat:
                calls["ascat"] = replace(calls["ascat"], sd=np.inf, note="a flat genome, so the purity is arbitrary")
        if "purbayes" in self.methods:
            neutral = variants[_in_neutral_regions(segments, variants) & (variants.depth > 0)]
            calls["purbayes"] = call_purbayes(
                neutral.alt_count, neutral.depth, het_vaf=self.het_vaf, criterion=self.criterion
            )
        if shows_no_tumour(segments, variants):
            return {method: replace(calls.get(method, Call()), sd=np.inf, note=NO_TUMOUR) for method in self.methods}
        if "abscnseq" in self.methods:
            linear = replace(segments, log2_ratio=segments.log2_ratio / (self.gamma or 1.0))
            likely_ploidy = np.nan_to_num(calls.get("ascat", Call()).ploidy, nan=2.0)
            calls["abscnseq"] = call_abscnseq(linear, variants, likely_ploidy=likely_ploidy)
        if "joint" in self.methods:
            calls["joint"] = call_joint(segments, variants, gamma=self.gamma)
        return calls


def shows_no_tumour(segments: Segments, variants: Variants) -> bool:
    """Tell whether the DNA looks like that of normal tissue."""
    return len(variants) < _FEW_VARIANTS and segments.is_flat


def run_dna(genomes: Sequence[tuple[Segments, Variants]], callers: DnaCallers, n_jobs: int | None) -> list[Method]:
    """Run the DNA callers on each tumour."""
    results = list(map_items(callers, genomes, n_jobs=n_jobs, progress="Purity from DNA"))
    methods = []
    for name in callers.methods:
        calls = [result[name] for result in results]
        purity, sd, ploidy, fit = np.array([(call.purity, call.sd, call.ploidy, call.fit) for call in calls]).T
        sd[np.isnan(sd)] = TYPICAL_SD.get(name, OTHER_SD)
        method = Method(name, purity, sd, [call.note for call in calls], ploidy, fit, is_posterior_mean=name == "joint")
        method.errs_with_others = name != "joint"
        if surfaces := {row: call.surface for row, call in enumerate(calls) if call.surface is not None}:
            blank = np.full_like(next(iter(surfaces.values())), 255)
            method.surfaces = np.array([surfaces.get(row, blank) for row in range(len(calls))])
        methods.append(method)
    for joint in (method for method in methods if method.name == "joint"):
        for method in (method for method in methods if method.name in _WITHIN_JOINT):
            method.repeats = ~np.isnan(joint.purity)
    return methods


def vaf_histogram(segments: Segments, variants: Variants) -> np.ndarray:
    """Count variants by `VAF_STATES` and `VAF_EDGES`."""
    level = segments.centred_ratio if np.isfinite(segments.log2_ratio).any() else segments.copy_number - 2
    level = np.append(level, np.nan)[segments.locate(variants.chromosome, variants.position)]
    states = np.select([level < -_NEUTRAL_WITHIN, level <= _NEUTRAL_WITHIN, level > 0], [0, 1, 2], 3)
    return np.histogram2d(states, variants.vaf, (np.arange(len(VAF_STATES) + 1), VAF_EDGES))[0].astype(np.int32).ravel()


def _in_neutral_regions(segments: Segments, variants: Variants) -> np.ndarray:
    """Tell which variants may lie on one of two balanced copies; without segments, all may."""
    if not len(segments):
        return np.ones(len(variants), bool)
    neutral = (segments.copy_number == 2) & (segments.minor_copy_number != 0)
    if np.isfinite(segments.log2_ratio).any():
        at_median = np.abs(segments.centred_ratio) <= _NEUTRAL_WITHIN
        neutral = at_median & (np.isnan(segments.baf) | is_balanced(segments.baf))
    return np.append(neutral, False)[segments.locate(variants.chromosome, variants.position)]
