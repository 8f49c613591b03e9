"""Time every public function in its docstring's example, on larger simulated data.

python benchmarks/every_function.py [SAMPLES [GENES [CELLS]]]

Plots are drawn. A time includes loading the function's kernels and libraries, if it is the first to need them. Examples
on inline data or on simulated sections keep their size.
"""

import doctest
import sys
import time
import warnings
from functools import wraps

import matplotlib.pyplot as plt
import pandas as pd

import unbulk as ub

sizes = dict(zip(("n_samples", "n_genes", "n_cells"), map(int, sys.argv[1:]), strict=False))
seconds, current = {}, None


def timed(name, function):
    """Record the function's time in its own example."""

    @wraps(function)
    def call(*arguments, **options):
        start = time.perf_counter()
        result = function(*arguments, **options)
        if name == current:
            if name.startswith("pl."):
                plt.gcf().canvas.draw()
            seconds[name] = time.perf_counter() - start
        return result

    return call


plt.switch_backend("agg")
ub.settings.verbosity = "warning"
warnings.simplefilter("ignore")
simulate = ub.datasets.simulated_tumours
cohort = simulate(**sizes)
ub.datasets.simulated_tumours = lambda **options: simulate(**options) if options else [part.copy() for part in cohort]
examples = {}
for space in ("pp", "tl", "get", "pl"):
    for name in getattr(ub, space).__all__:
        function = getattr(getattr(ub, space), name)
        setattr(getattr(ub, space), name, timed(f"{space}.{name}", function))
        examples[f"{space}.{name}"] = doctest.DocTestParser().get_examples(function.__doc__)
for current, steps in examples.items():
    scope = {}
    for step in steps:
        if not step.options.get(doctest.SKIP):
            exec(step.source, scope)
    plt.close("all")
    print(current, end=" ", file=sys.stderr, flush=True)
print("", pd.Series(seconds).sort_values(ascending=False).round(2).to_string(), sep="\n")
