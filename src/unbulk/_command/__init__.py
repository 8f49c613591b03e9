"""The `unbulk` command: its options, its exit codes and its errors."""

from __future__ import annotations

import signal
import traceback
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from unbulk._command.folder import staged
from unbulk._command.messages import one_line

if TYPE_CHECKING:
    from collections.abc import Sequence

REFERENCES = ("pan-cancer", "breast", "lung", "melanoma", "ovarian")
_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_EPILOG = """\b
Examples:
  unbulk counts.tsv --out results
  unbulk counts.tsv --obs clinical.csv --group response --out results
  unbulk gdc/ --obs clinical.tsv --time os_days --event os --out results

Exit codes: 0 done, 1 the run failed, 2 wrong options, 130 interrupted."""


def _reference(_context: click.Context, _option: click.Parameter, value: str) -> str | Path:
    if (name := value.lower().replace("_", "-").removesuffix("-reference")) in REFERENCES:
        return name
    if not Path(value).is_file():
        raise click.BadParameter(f"{value!r} is neither a file nor one of {', '.join(REFERENCES)}.")
    return Path(value)


def _column(*names: str, help: str, multiple: bool = False) -> Any:
    return click.option(*names, metavar="COLUMN", multiple=multiple, help=help)


@click.command(epilog=_EPILOG, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.argument("counts", nargs=-1, type=click.Path(exists=True, path_type=Path))
@click.option("-o", "--out", type=click.Path(path_type=Path), metavar="FOLDER", help="Where to write. Required.")
@click.option("--overwrite", is_flag=True, help="Replace an earlier run's files in FOLDER. Other files stay.")
@click.option("--obs", type=_FILE, multiple=True, help="A clinical table, joined by sample name. Repeatable.")
@click.option(
    "--reference",
    default=REFERENCES[0],
    callback=_reference,
    metavar="FILE_OR_NAME",
    help="pan-cancer (the default), breast, lung, melanoma or ovarian, each downloaded once; or an h5ad file of a "
    "saved reference or of labelled cells.",
)
@click.option("--complete", is_flag=True, help="Add normal cell types that the samples show and the reference lacks.")
@click.option("--normal", metavar="COLUMN[=VALUE]", multiple=True, help="Which samples are normal tissue. Repeatable.")
@_column("--group", "--groupby", help="Compare composition, each cell type's genes and crosstalk between these groups.")
@click.option("--control", metavar="VALUE", help="The group to compare the others with. By default the first.")
@_column("--time", multiple=True, help="Follow-up times, to test survival. Twice for times of death and last contact.")
@_column("--event", help="How follow-up ended: 1 and 0, or words such as Dead and Alive.")
@click.option("--event-value", metavar="VALUE", multiple=True, help="What means an event, if unclear. Repeatable.")
@_column("--covariate", multiple=True, help="Adjust all tests for it. Repeatable.")
@_column("--patient", help="Marks samples of one patient. By default a column such as patient, or TCGA barcodes.")
@click.option("--unit", metavar="UNIT", help="counts, cpm, tpm, fpkm, linear, or such as 'log2(tpm+1)', if in doubt.")
@click.option("--genes-in", type=click.Choice(["rows", "columns"]), help="Where the genes are, if in doubt.")
@click.option("--missing", type=click.Choice(["raise", "drop"]), help="What to do with genes that have gaps.")
@click.option("--transcript-map", type=_FILE, help="A table of transcripts and their genes.")
@click.option("--layer", metavar="NAME", help="The layer of COUNTS to read, if it is an h5ad file.")
@_column("--cell-type", help="For a reference of cells: their types.")
@_column("--donor", help="For a reference of cells: their donors, if not in a column such as donor_id.")
@click.option("--malignant", metavar="TYPE", help="For a reference of cells: the type of the cancer cells.")
@click.option("--cell-layer", metavar="NAME", help="For a reference of cells: the layer of counts, or raw.")
@click.option("--profiles/--no-profiles", default=True, help="Keep each type's expression in each sample (default).")
@click.option("--threads", type=click.IntRange(min=1), metavar="N", help="By default all cores.")
@click.option("-q", "--quiet", is_flag=True, help="Print only warnings and errors.")
@click.option("--debug", is_flag=True, help="Show an error's traceback.")
@click.option("--demo", is_flag=True, help="Split simulated tumours offline, in place of COUNTS.")
@click.version_option(package_name="unbulk", message="unbulk %(version)s")
def command(out: Path | None, overwrite: bool, debug: bool, demo: bool, **options: Any) -> None:
    """Split bulk tumour RNA-seq into cell types, and write result.h5ad, CSV tables and report.html.

    COUNTS is a table of genes and samples (CSV, TSV, Excel, h5ad and others), or a folder of per-sample files from
    the GDC, STAR, HTSeq, salmon, kallisto or RSEM. COLUMN is a column of the clinical table.
    """
    if demo == bool(options["counts"]):
        raise click.UsageError("Give either COUNTS or --demo.")
    if demo and out is None:
        names = (Path("unbulk_demo" + f"_{number}" * (number > 1)) for number in count(1))
        out = next(name for name in names if overwrite or not name.exists())
    if out is None:
        raise click.UsageError("Missing option '--out'.")
    for option, needed in [("time", "event"), ("event", "time"), ("event_value", "event"), ("control", "group")]:
        if options[option] and not options[needed]:
            raise click.UsageError(f"--{option.replace('_', '-')} needs --{needed}.")
    if options["covariate"] and not (options["group"] or options["time"]):
        raise click.UsageError("--covariate needs --group or --time.")
    inputs = [*options["counts"], *options["obs"], options["reference"], options["transcript_map"]]
    try:
        with staged(out, overwrite=overwrite, inputs=[path for path in inputs if isinstance(path, Path)]) as folder:
            # Imported late, so that --help and a refusal are quick.
            import matplotlib

            from unbulk._command.analysis import Analysis
            from unbulk._command.demo import run_demo

            matplotlib.use("agg")
            run_demo(folder) if demo else Analysis(folder, **options).run()
    except Exception as error:
        if debug:
            traceback.print_exc()
        raise click.ClickException(_reason(error)) from error
    if not options["quiet"]:
        click.echo(f"Done. Open {out / 'report.html'}")


def _reason(error: Exception) -> str:
    if isinstance(error, KeyError) and error.args:
        return str(error.args[0])
    if isinstance(error, MemoryError):
        return f"Out of memory. Try --no-profiles. {error}"
    if isinstance(error, ValueError | OSError):
        return str(error)
    return f"{type(error).__name__}: {error} (--debug shows where)"


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit code."""
    # A scheduler's SIGTERM then cleans up as Ctrl-C does.
    handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return command.main(arguments, prog_name="unbulk", standalone_mode=False) or 0
    except click.ClickException as error:
        hint = " See unbulk --help." * isinstance(error, click.UsageError)
        click.echo(f"Error: {one_line(error.format_message())}{hint}", err=True)
        return error.exit_code
    except click.Abort:
        click.echo("Interrupted. Nothing was written.", err=True)
        return 130
    finally:
        signal.signal(signal.SIGTERM, handler)
