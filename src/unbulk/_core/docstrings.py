"""Describe once the parameters that many public functions share."""

from collections.abc import Callable

_PARAMETERS = {
    "ax": "The axes to draw on.",
    "confidence": "The confidence level of the intervals.",
    "copy": "Return a changed copy, and leave the input as it is.",
    "key_added": "The key to store the result under.",
    "mod": "The modality of a MuData, or the table of a SpatialData.",
    "n_jobs": "The number of threads; all cores by default. The result does not depend on it.",
}


def shared_parameters[F: Callable[..., object]](function: F) -> F:
    """Replace a docstring's lines such as ``{mod}`` with that parameter's name and description."""
    lines = []
    for line in (function.__doc__ or "").split("\n"):
        indent, _, name = line.removesuffix("}").partition("{")
        is_shared = name in _PARAMETERS and not indent.strip()
        lines += [indent + name, f"{indent}    {_PARAMETERS[name]}"] if is_shared else [line]
    function.__doc__ = "\n".join(lines)
    return function
