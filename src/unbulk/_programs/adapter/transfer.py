"""Carry all of one object's programmes and niches over to another."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from unbulk._core.decomposition import read_decomposition
from unbulk._core.inputs import preview, require_known
from unbulk._core.log import warn
from unbulk._core.results import require_writable, result_keys
from unbulk._programs.adapter import niches, programs

if TYPE_CHECKING:
    from collections.abc import Mapping

    from anndata import AnnData

    from unbulk._programs.adapter.rows import Rows


def transfer(
    rows: Rows, source: AnnData, *, keys: list[str], parts: Mapping[str, str], center: bool, prefix: str
) -> None:
    """Score the source's results under `keys`, or all of them, and store each under its key with the prefix."""
    target = rows.fit.adata
    kinds = {key: kind for kind in (programs.KIND, niches.KIND) for key in result_keys(source, kind)}
    if not kinds:
        raise KeyError("The source has no programmes or niches. Run `tl.programs` or `tl.niches` on it first.")
    if target is source and not prefix:
        raise ValueError("The target is the source, whose results this would replace. Pass a `prefix`.")
    for key in keys:
        require_known(key, kinds, "key of the source's programmes or niches")
    for part in parts.values():
        require_known(part, rows.fit.parts, "part of the target")
    communities = {key: niches.read_niches(source, key)[1] for key in keys or kinds if kinds[key] == niches.KIND}
    needs = {key: [str(name) for name in source.uns[key]["params"]["programs_key"]] for key in communities}
    wanted = [key for key in kinds if key in (keys or kinds) or any(key in names for names in needs.values())]

    scored, located, skipped = {}, {}, []
    for key in wanted:
        require_writable(target, prefix + key, kinds[key])
        _require_free(target, prefix + key, [prefix + str(name) for name in source.uns[key]["slots"].get("obs", ())])
        fit = read_decomposition(source, source.uns[key]["params"]["key"])
        named = {fit.malignant: rows.fit.malignant} | {part: part for part in rows.fit.all_parts} | dict(parts)
        matched = {part: str(named[part]) for part in fit.parts if named.get(part) is not None}
        found = None if key in communities else programs.read_programs(source, key)[1]
        needed, known = ([found.part], rows.fit.parts) if found else (fit.parts, rows.fit.all_parts)
        if missing := [part for part in needed if matched.get(part) not in known]:
            skipped.append(f"{key!r} needs {preview(missing)}")
        elif found:
            scored[key] = programs.project_programs(found, source, rows, matched, center=center)
        else:
            located[key] = niches.project_niches(communities[key], rows, scored, matched)
    if skipped:
        problem = (
            f"{'; '.join(skipped)}, which the target lacks: it has {preview(rows.fit.parts)}. Fit both with one "
            "reference, or say which is which with `parts=`."
        )
        if keys or not (scored or located):
            raise ValueError(problem)
        warn(f"Left out: {problem}")

    for key, (found, scores) in scored.items():
        programs.write_programs(rows, prefix + key, found, scores, "project", center=center)
    for key, (community, shares) in located.items():
        features = community.features
        names = features["name"].mask(features["kind"] == niches.PROGRAMME, prefix + features["name"])
        params = {"programs_key": [prefix + name for name in needs[key] if name in scored]}
        niches.write_niches(
            rows, prefix + key, replace(community, features=features.assign(name=names)), shares, "project", params
        )


def _require_free(target: AnnData, key: str, columns: list[str]) -> None:
    """Refuse to overwrite the user's columns before the first of several results is stored."""
    ours = list(target.uns[key]["slots"].get("obs", ())) if key in target.uns else []
    if taken := [name for name in columns if name in target.obs and name not in ours]:
        raise ValueError(f"The target's obs already has {preview(taken)}. Pass a `prefix`, or delete what is there.")
