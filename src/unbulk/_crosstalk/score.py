"""The relative crosstalk (RC) score, over any leading axes such as groups, draws, samples or spots."""

import numpy as np


def complex_expression(expression: np.ndarray, subunits: np.ndarray) -> np.ndarray:
    """Turn (..., genes, parts) into (..., pairs, parts); a complex takes its least expressed subunit.

    `subunits` is pairs x subunits, of positions among the genes. NaN in any subunit gives NaN.
    """
    least = expression[..., subunits[:, 0], :]
    for column in subunits.T[1:]:
        np.minimum(least, expression[..., column, :], out=least)
    return least


def relative_crosstalk(
    ligand: np.ndarray, receptor: np.ndarray, normal: np.ndarray | float = 0.0
) -> tuple[np.ndarray, np.ndarray]:
    """Share each pair's ligand x receptor products among the directions.

    `ligand` and `receptor` are (..., parts) on the linear scale, and `normal` is their product in normal tissue, (...).
    Returns the scores, (..., senders, receivers), and the normal term's share, (...). Together they sum to 1; they
    are NaN where nothing is expressed or an input is NaN.
    """
    total = ligand.sum(axis=-1) * receptor.sum(axis=-1) + normal
    with np.errstate(invalid="ignore", divide="ignore"):
        return ligand[..., :, None] * receptor[..., None, :] / total[..., None, None], normal / total


def direction_scores(ligand: np.ndarray, receptor: np.ndarray, *, has_normal: bool) -> np.ndarray:
    """Lay the scores of (..., columns) profiles along one axis, in the order of `directions`.

    With `has_normal`, the last column is normal tissue. Where that is NaN, the other scores go without it.
    """
    n_parts = ligand.shape[-1] - has_normal
    normal = ligand[..., -1] * receptor[..., -1] if has_normal else 0.0
    known = np.where(np.isnan(normal), 0, normal) if has_normal else 0.0
    scores, normal_share = relative_crosstalk(ligand[..., :n_parts], receptor[..., :n_parts], known)
    scores = scores.reshape(*scores.shape[:-2], n_parts**2)
    if not has_normal:
        return scores
    return np.concatenate([scores, np.where(np.isnan(normal), normal, normal_share)[..., None]], axis=-1)


def directions(n_parts: int, *, has_normal: bool) -> tuple[np.ndarray, np.ndarray]:
    """List the sender's and the receiver's column for each direction; normal to normal comes last."""
    senders, receivers = np.divmod(np.arange(n_parts**2), n_parts)
    return (np.append(senders, n_parts), np.append(receivers, n_parts)) if has_normal else (senders, receivers)
