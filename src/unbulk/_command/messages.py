"""Show progress, and say the library's messages in the command's own terms."""

from __future__ import annotations

import logging
import re
import sys
import warnings
from contextlib import contextmanager
from typing import TYPE_CHECKING

from tqdm import tqdm

from unbulk._core.log import logger

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Mapping

_OPTIONS = {
    **{name: name.replace("_", "-") for name in ("unit", "genes_in", "missing", "transcript_map", "layer", "normal")},
    **{"groupby": "group", "covariates": "covariate", "patient_key": "patient", "malignant": "malignant"},
    **{"time_key": "time", "event_key": "event", "event_values": "event-value", "cell_type_key": "cell-type"},
}
_PHRASES = {
    "`reference = ub.datasets.complete_reference(reference, bulk)`": "--complete",
    "`profiles=False`": "--no-profiles",
    "obs['prism_status']": "samples.csv",
}


def one_line(message: object, options: Mapping[str, str] = _OPTIONS) -> str:
    """Join a message's lines, and name the option where it names an argument such as `unit="tpm"`."""
    text = " ".join(str(message).split())
    for phrase, replacement in _PHRASES.items():
        text = text.replace(phrase, replacement)
    argument = rf"`({'|'.join(options)})(?:=([^`]*))?`"
    return re.sub(argument, lambda found: f"--{options[found[1]]} {found[2] or ''}".strip(), text)


class _Printer(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        tqdm.write("      " + one_line(record.getMessage()))


@contextmanager
def _messages(warned: list[str], quiet: bool) -> Iterator[None]:
    """Print the log to standard output. Print each warning once to standard error, and add it to `warned`."""

    def show(message: Warning | str, category: type[Warning], *_: object, **__: object) -> None:
        if category is UserWarning and (line := one_line(message)) not in warned:
            warned.append(line)
            tqdm.write(f"Warning: {line}", file=sys.stderr)

    handlers, level = logger.handlers, logger.level
    logger.handlers = [_Printer()]
    logger.setLevel(logging.WARNING if quiet else logging.INFO)
    try:
        with warnings.catch_warnings(action="always", category=UserWarning):
            warnings.showwarning = show
            yield
    finally:
        logger.handlers = handlers
        logger.setLevel(level)


def run_steps(steps: Mapping[str, Callable[[], None]], warned: list[str], *, quiet: bool) -> None:
    """Run the steps in turn, with a line for each, and in a terminal a bar."""
    layout = "{bar:30} {n_fmt}/{total_fmt} [{elapsed}] {desc}"
    bar = tqdm(total=len(steps), bar_format=layout, leave=False, disable=quiet or None)
    with _messages(warned, quiet), bar:
        for number, (name, step) in enumerate(steps.items(), start=1):
            bar.set_description_str(name)
            if not quiet:
                tqdm.write(f"[{number}/{len(steps)}] {name}")
                sys.stdout.flush()
            step()
            bar.update()
