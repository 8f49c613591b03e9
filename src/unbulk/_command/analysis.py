"""The command's steps: calls of the public functions, and the tables that they give."""

from __future__ import annotations

import re
import warnings
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import anndata as ad
import pandas as pd

import unbulk as ub
from unbulk._command.folder import rounded, write_csv
from unbulk._command.messages import one_line, run_steps
from unbulk._core.inputs import require_known
from unbulk._core.log import logger, warn
from unbulk._core.results import safe_names
from unbulk._core.text import as_labels
from unbulk._io.genes import gene_symbols
from unbulk._io.normals import normal_mask
from unbulk._stats.samples import normal_samples
from unbulk._survival.outcomes import join_times, read_events
from unbulk.get._differential import CHANGED

if TYPE_CHECKING:
    from collections.abc import Callable

_NORMAL = "unbulk_normal"
_LEAST_SCORE = 0.01  # of a pair's signal; among many types, most directions have less
_LEAST_SHARE = 0.05  # of a gene's reads; hardly any change can be seen in a type that makes less
_CELL_OPTIONS = {"layer": "cell-layer", "patient_key": "donor", "cell_type_key": "cell-type"}


def _attempt(name: str, test: Callable[[], None]) -> None:
    """Let a test refuse a cohort, as for its size, without the loss of the other results."""
    try:
        test()
    except ValueError as error:
        warn(f"{name} could not be finished. {error}")


@dataclass
class Analysis:
    """One run. The fields are the command's options, which its help describes."""

    folder: Path
    counts: tuple[Path, ...]
    obs: tuple[Path, ...]
    reference: str | Path
    complete: bool
    normal: tuple[str, ...]
    group: str | None
    control: str | None
    time: tuple[str, ...]
    event: str
    event_value: tuple[str, ...]
    covariate: tuple[str, ...]
    patient: str | None
    unit: str | None
    genes_in: Literal["rows", "columns"] | None
    missing: Literal["raise", "drop"] | None
    transcript_map: Path | None
    layer: str | None
    cell_type: str | None
    donor: str | None
    malignant: str | None
    cell_layer: str | None
    profiles: bool
    threads: int | None
    quiet: bool
    credit: str = ""
    warned: list[str] = field(default_factory=list)

    def run(self) -> None:
        """Do all that the options ask for, and write to the folder."""
        steps: dict[str, Callable[[], None]] = {
            "Reading the samples": self._read,
            "Loading the reference": self._load,
            "Decomposing": self._fit,
        }
        tests: dict[str, Callable[[], None]] = {}
        if self.group:
            tests["Comparing composition"] = self._composition
            tests["Testing each cell type's genes"] = self._differential
            tests["Scoring crosstalk"] = self._crosstalk
        if self.time:
            tests["Testing fractions against survival"] = partial(self._survival, "fractions")
            tests["Testing genes against survival"] = partial(self._survival, "genes")
        steps |= {name: partial(_attempt, name, test) for name, test in tests.items()}
        run_steps(steps | {"Writing the result and the report": self._write}, self.warned, quiet=self.quiet)

    def _read(self) -> None:
        self.bulk = ub.pp.read_bulk(
            self.counts[0] if len(self.counts) == 1 else list(self.counts),
            obs=list(self.obs) or None,
            unit=self.unit,
            transcript_map=self.transcript_map,
            genes_in=self.genes_in,
            missing=self.missing,
            layer=self.layer,
        )
        for name in filter(None, [self.group, *self.time, self.event, *self.covariate, self.patient]):
            self._column(name)
        if self.normal:
            self.bulk.obs[_NORMAL] = pd.concat(map(self._normals, self.normal), axis=1).any(axis=1)
        self.groupby = self._groups(self.group) if self.group else ""
        if self.time:  # an outcome that cannot be read is an error, and is best met before the fit
            event = read_events(self._column(self.event), self._event_values())
            join_times(self.bulk.obs, [*map(self._stored, self.time)], event)

    def _column(self, name: str) -> pd.Series:
        if self.bulk.obs.columns.empty:
            raise KeyError(f"There is no column {name!r}. Give a clinical table with --obs.")
        require_known(stored := self._stored(name), self.bulk.obs.columns, "column")
        return self.bulk.obs[stored]

    def _stored(self, name: str) -> str:
        """Name a column as it was read: files cannot hold a slash in it."""
        return name if name in self.bulk.obs else safe_names([name])[0]

    def _normals(self, rule: str) -> pd.Series:
        name, has_value, value = rule.partition("=")
        column = self._column(name)
        if has_value:
            require_known(value, as_labels(column).dropna().unique().tolist(), f"value of {name!r}:")
            return as_labels(column).isin([value])
        if not column.dropna().isin([True, False]).all():
            raise ValueError(f"Say which value of {name!r} marks normal tissue, as in --normal {name}=normal.")
        return pd.Series(normal_mask(self.bulk, str(column.name), None), column.index)

    def _groups(self, name: str) -> str:
        """Prepare the column to test, with the control first, and return its name."""
        column, obs = self._column(name), self.bulk.obs
        name = str(column.name)
        is_normal = normal_samples(self.bulk, _NORMAL if self.normal else None, mod=None)
        is_measured = pd.api.types.is_numeric_dtype(column) and column.nunique() > 2 and self.control is None
        of_normals = column[is_normal].dropna()
        # Normal tissue often carries its patient's stage or response, and would pass for a tumour of that group.
        if len(of_normals) and (is_measured or of_normals.isin(column[~is_normal]).any()):
            column, name = column.where(~is_normal), f"{name} (tumours)"
            logger.info("Left %d normal samples out of the comparisons.", len(of_normals))
        if not is_measured:
            column = as_labels(column).astype("category").cat.remove_unused_categories()
            groups = list(column.cat.categories)
            if len(groups) < 2:
                raise ValueError(f"--group needs two groups or more, but {name!r} has {len(groups)}.")
            control = groups[0] if self.control is None else self.control
            require_known(control, groups, "--control group")
            column = column.cat.reorder_categories(sorted(groups, key=lambda group: group != control))
        if not (column.isna() & ~is_normal).any():  # no tumour is lost, so there is nothing to warn of
            warnings.filterwarnings("ignore", rf"Left out \d+ samples with no {re.escape(repr(name))}")
        obs[name] = column
        return name

    def _load(self) -> None:
        if isinstance(self.reference, Path):
            self.atlas = self._own_reference(self.reference)
        else:
            load = getattr(ub.datasets, f"{self.reference.replace('-', '_')}_reference")
            self.atlas = load()
            self.credit = " ".join((load.__doc__ or "").partition("Citation")[2].partition("Source")[0].split())
        if self.complete:
            self.atlas = ub.datasets.complete_reference(self.atlas, self.bulk, n_jobs=self.threads)

    def _own_reference(self, path: Path) -> ad.AnnData:
        try:
            cells = ad.read_h5ad(path, backed="r" if self.cell_type else None)
        except OSError as error:
            raise ValueError(f"The reference {path} is truncated or is not an h5ad file.") from error
        if "unbulk_reference" in cells.uns:
            return cells.to_memory()
        if self.cell_type is None:
            raise ValueError(f"{path} is not a saved reference. If it holds cells, pass --cell-type and --malignant.")
        options: dict[str, Any] = {"patient_key": self.donor, "malignant": self.malignant, "layer": self.cell_layer}
        try:
            with warnings.catch_warnings(record=True) as caught:
                reference = ub.pp.reference(cells, self.cell_type, n_jobs=self.threads, **options)
        except ValueError as error:
            raise ValueError(f"{path}: {one_line(error, _CELL_OPTIONS)}") from error
        finally:
            cells.file.close()
        for warning in caught:  # here `patient_key` and `layer` are other options than for the bulk
            warnings.warn(one_line(warning.message, _CELL_OPTIONS), warning.category, stacklevel=1)
        return reference

    def _fit(self) -> None:
        bulk = self.bulk
        normal = _NORMAL if self.normal else None
        groupby = self.groupby if self._labels and not self.profiles else None  # crosstalk then needs the groups' means
        ub.tl.prism(bulk, self.atlas, normal=normal, groupby=groupby, profiles=self.profiles, n_jobs=self.threads)
        self._save("fractions", ub.get.fractions(bulk, key="prism"), "sample")
        if len(bulk.uns["prism"].get("states", ())) > len(bulk.uns["prism"]["parts"]):
            self._save("state_fractions", ub.get.fractions(bulk, key="prism", level="state"), "sample")
        self._save("samples", bulk.obs, "sample")
        means = ub.get.mean_profiles(bulk, key="prism")
        means.insert(0, "symbol", gene_symbols(bulk.var))
        self._save("mean_profiles", means, "gene")
        if "prism_excess" in bulk.var:
            self._save("unexplained_genes", ub.get.unexplained_genes(bulk, key="prism", n_top=100), "gene")

    @property
    def _labels(self) -> list[str]:
        """The groups, with the control first; none for a measurement."""
        column = self.bulk.obs.get(self.groupby)
        return list(column.cat.categories) if column is not None and column.dtype == "category" else []

    @property
    def _design(self) -> dict[str, Any]:
        covariates = [self._stored(name) for name in self.covariate]
        return {"key": "prism", "covariates": covariates, "patient_key": self.patient and self._stored(self.patient)}

    def _composition(self) -> None:
        ub.tl.composition(self.bulk, self.groupby, **self._design)
        self._save("composition", ub.get.composition(self.bulk))

    def _differential(self) -> None:
        ub.tl.differential(self.bulk, self.groupby, n_jobs=self.threads, **self._design)
        table = ub.get.differential(self.bulk).dropna(subset="pvalue_any")
        matters = (table["share"] >= _LEAST_SHARE) | (table["verdict"] == CHANGED)
        self._save("differential", table[matters | (table["cell_type"] == table["likeliest_type"].astype(str))])

    def _crosstalk(self) -> None:
        groups = self._labels
        ub.tl.crosstalk(self.bulk, groupby=self.groupby if groups else None, n_jobs=self.threads, **self._design)
        self._save("crosstalk", ub.get.crosstalk(self.bulk, expressed=True).query(f"rc >= {_LEAST_SCORE}"))
        if tests := {group: ub.get.crosstalk_contrasts(self.bulk, group, groups[0]) for group in groups[1:]}:
            self._save("crosstalk_contrasts", pd.concat(tests).droplevel(1), "group")

    def _survival(self, features: str) -> None:
        key = f"survival_{features}"
        ub.tl.survival(
            self.bulk,
            [*map(self._stored, self.time)],
            self._stored(self.event),
            features=features,
            normal=_NORMAL if self.normal else None,
            event_values=self._event_values(),
            key_added=key,
            n_jobs=self.threads,
            **self._design,
        )
        self._save(key, ub.get.survival(self.bulk, key=key).dropna(subset="pvalue"))

    def _event_values(self) -> list[Any] | None:
        labels = as_labels(event := self._column(self.event))
        for value in self.event_value:
            require_known(value, labels.dropna().unique().tolist(), "--event-value")
        return event[labels.isin(self.event_value)].unique().tolist() or None

    def _save(self, name: str, table: pd.DataFrame, index: str | None = None) -> None:
        if index:
            while index in table:
                index += "_id"
            table = table.rename_axis(index).reset_index()
        # The shares still sum to 1, and the user's own numbers stay as they were.
        is_exact = name in ("fractions", "state_fractions", "samples")
        write_csv(table if is_exact else rounded(table), self.folder / f"{name}.csv")

    def _write(self) -> None:
        # Names only: a report goes to others, and paths tell of the user's machine.
        files = [path.resolve().name for path in (*self.counts, *self.obs)]
        run = {"files": files, "reference": Path(self.reference).name, "warnings": list(self.warned)}
        self.bulk.uns["unbulk_command"] = run | {"credit": self.credit, "fit": self.bulk.uns["prism"]["id"]}
        ub.pl.report(self.bulk, self.folder / "report.html", title=files[0])
        self.bulk.write_h5ad(self.folder / "result.h5ad", compression="gzip", compression_opts=1)
