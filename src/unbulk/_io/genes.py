"""Resolve human and mouse genes' names of any kind, and match two lists of genes. Other names stand for themselves."""

import re
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from unbulk._core.inputs import preview
from unbulk._core.log import logger
from unbulk._core.text import as_labels, as_text
from unbulk._io.columns import find_column
from unbulk._io.species import HUMAN, MOUSE, Species, as_mask, as_positions, shared_symbols

_GENE_LIKE = re.compile(r"ENS[A-Z]*[GT]\d{6}|[NX][MR]_\d|(gene|g)[-_ ]?\d+$", re.IGNORECASE)
_ID_SPELLINGS = {
    r"(ENS[A-Z]*\d{6,})(\.\d+)?(_PAR_Y)?": r"\1",
    r"^(?:(\S+) \((\w+)\)|(ENS[A-Z]*G\d+)[_:](.+)|(.+)[_:](ENS[A-Z]*G\d+))$": r"\1\3\5|\2\4\6",
}
_NO_NAMES = pa.array(["", "nan", "?", "-"])
_INFO = ["chromosome", "position", "position_hg19", "length", "gene_type"]
_SMALLEST_SHARE = 0.1  # of the shorter gene list
_FEWEST_KNOWN = 0.2  # the share of a list of symbols that the table must know
_RECENT: deque[tuple[list[pa.Array], "_Labels"]] = deque(maxlen=6)  # one fit asks about the same genes many times


@dataclass(frozen=True)
class GeneMatch:
    """The shared genes, and for each row of either var its position among them, or -1."""

    names: pd.Index
    query: np.ndarray
    target: np.ndarray

    def merged(self, query_names: pd.Index) -> dict[str, list[str]]:
        """List the query's rows that share a gene, and are therefore summed."""
        shared = np.flatnonzero((self.query >= 0) & pd.Index(self.query).duplicated(keep=False))
        return {gene: list(rows) for gene, rows in query_names[shared].groupby(self.names[self.query[shared]]).items()}


@dataclass(frozen=True)
class _Labels:
    """What each row of a var is called, from the most to the least specific, and its row in the table or -1."""

    own: pa.Array
    identifier: pa.Array
    current: pa.Array
    given: pa.Array
    rows: np.ndarray
    are_probes: bool
    species: Species

    @property
    def kinds(self) -> tuple[pa.Array, ...]:
        return self.own, self.identifier, self.current, self.given, _hyphenated(self.given)

    @property
    def symbols(self) -> pa.Array:
        # The table calls a gene without a symbol by its id.
        return pc.if_else(pc.starts_with(self.current, f"{self.species.prefix}0"), self.given, self.current)


def gene_symbols(var: pd.DataFrame) -> pd.Index:
    """Return each gene's current symbol, else the symbol given in var, else its own name."""
    return _index(_labels(var).symbols)


def gene_species(var: pd.DataFrame) -> Species:
    """Return MOUSE for a list of mouse genes, and HUMAN for any other."""
    return _labels(var).species


def orthologues(names: Iterable[object], source: Species, target: Species) -> pd.Index:
    """Return the symbol of each gene's orthologue, or "" where it has none."""
    return _index(source.symbols_in(target, source.resolve(_plain_ids(_text(pd.Index(list(names), dtype="str"))))))


def are_ids(var: pd.DataFrame) -> np.ndarray:
    """Tell which of var's own names are no symbols: those that hold an id, and all of a list of probes."""
    own = _labels(var[[]])
    return as_mask(pc.is_valid(own.identifier)) | ((own.rows >= 0).mean() < _FEWEST_KNOWN)


def is_known_gene(names: Iterable[object]) -> np.ndarray:
    """Tell which names hold a known Ensembl id or a current symbol; numbers and former symbols prove little."""
    labels = _labels(pd.DataFrame(index=pd.Index(list(names), dtype="str")))
    telling = pc.or_kleene(pc.equal(labels.given, labels.current), pc.starts_with(labels.identifier, "ENS"))
    return (labels.rows >= 0) & as_mask(telling)


def looks_like_gene(names: Sequence[str]) -> np.ndarray:
    """Tell genes of any species from samples and headers. In capitals, most mouse symbols are human ones."""
    return is_known_gene(name.upper() for name in names) | [bool(_GENE_LIKE.match(name)) for name in names]


def locate_genes(var: pd.DataFrame, names: Iterable[object]) -> np.ndarray:
    """Return each name's position in var, or -1: by the name itself, a current or former symbol, or an orthologue."""
    asked = pd.Index(list(names), dtype="str")
    have, wanted = _labels(var), _labels(pd.DataFrame(index=asked))
    exact_current = pc.if_else(pc.equal(have.given, have.current), have.current, None)
    pairs = [(_text(asked), _text(var.index)), (wanted.own, have.own), (wanted.own, have.identifier)]
    pairs += [(wanted.current, exact_current), *zip(wanted.kinds[2:], have.kinds[2:], strict=True)]
    if MOUSE in (have.species, wanted.species):
        other = HUMAN if have.species == MOUSE else MOUSE
        rows = wanted.rows if wanted.species == other else other.resolve(wanted.own)
        pairs.append((other.symbols_in(have.species, rows), have.current))
    return as_positions(pc.coalesce(*(pc.index_in(mine, theirs, skip_nulls=True) for mine, theirs in pairs)))


def match_genes(query_var: pd.DataFrame, target_var: pd.DataFrame) -> GeneMatch:
    """Match genes by name, id, symbol or orthologue, in the target's order. Rows that share one are to be summed."""
    query, target = _labels(query_var), _labels(target_var)
    if query.are_probes != target.are_probes:
        remedy = "Give var a column `symbol`, or pass each probe's gene to `pp.read_bulk` as `transcript_map=`."
        raise ValueError(f"One side's genes have numbers, but few Entrez ids: they count probes or rows. {remedy}")
    query_keys, target_keys = _shared_labels(query, target), _shared_labels(target, query)
    names = _in_both(query_keys, target_keys)
    if query.species != target.species:
        as_human = [side.species.symbols_in(HUMAN, side.rows) for side in (query, target)]
        # A xenograft's list holds both species, and matches better as it is.
        if len(orthologous := _in_both(*as_human)) > len(names):
            (query_keys, target_keys), names = as_human, orthologous
            logger.info("Matched %s genes to their %s orthologues.", query.species.name, target.species.name)
    if len(names) < max(1, _SMALLEST_SHARE * min(len(query_var), len(target_var))):
        raise ValueError(
            f"Too few shared genes: {len(names)}, of {len(query_var)} named like {preview(query_var.index[:4])} and "
            f"{len(target_var)} named like {preview(target_var.index[:4])}. Are both of one species? Human and mouse "
            "symbols, Ensembl and Entrez ids match each other; other names need a var column `symbol` or `gene_id` "
            "in common."
        )
    return GeneMatch(_index(names), *(as_positions(pc.index_in(keys, names)) for keys in (query_keys, target_keys)))


def gene_info(var: pd.DataFrame) -> pd.DataFrame:
    """Describe each gene, in var's order; NaN where the table does not have it, as for a mouse gene's position."""
    labels = _labels(var)
    known = labels.species.table.take(pa.array(labels.rows, mask=labels.rows < 0))
    info = known.to_pandas().reindex(columns=_INFO).set_axis(var.index)
    info = info.astype(dict.fromkeys(info.select_dtypes("number"), float))
    info[["chromosome", "gene_type"]] = as_text(info[["chromosome", "gene_type"]])
    info["protein_coding"] = (info["gene_type"] == "protein_coding").astype(float).where(labels.rows >= 0)
    info.insert(0, "symbol", _index(labels.symbols))
    return info


def own_lengths(var: pd.DataFrame) -> np.ndarray | None:
    """Return the gene lengths in var, in bases, if it has any."""
    if (name := find_column(var.columns, "length")) is None:
        return None
    lengths = pd.to_numeric(var[name].astype(object) if var[name].dtype == "category" else var[name], errors="coerce")
    return lengths.where(lengths > 0).to_numpy(float, na_value=np.nan)


def gene_lengths(var: pd.DataFrame) -> np.ndarray:
    """Return gene lengths from var, else from the shipped table; NaN where unknown."""
    if (lengths := own_lengths(var)) is not None:
        return lengths
    labels = _labels(var)
    return labels.species.take("length", labels.rows).to_numpy(zero_copy_only=False).astype(float)


def _text(values: pd.Index | pd.Series) -> pa.Array:
    text = pa.array(as_labels(pd.Series(values)), pa.large_string(), from_pandas=True).cast(pa.string())
    text = text.combine_chunks() if isinstance(text, pa.ChunkedArray) else text
    return pc.if_else(pc.is_in(text, _NO_NAMES), None, text)


def _index(names: pa.Array) -> pd.Index:
    return pd.Index(names.fill_null("").to_pandas())


def _plain_ids(names: pa.Array) -> pa.Array:
    """Write compound names with a bar, and drop Ensembl's versions. Symbols such as AL627309.1 keep their dot."""
    if pc.any(pc.or_(pc.match_substring(names, "ENS"), pc.ends_with(names, ")"))).as_py():
        for pattern, replacement in _ID_SPELLINGS.items():
            names = pc.replace_substring_regex(names, pattern, replacement)
    return names


def _split_compound(names: pa.Array) -> tuple[pa.Array, pa.Array]:
    """Return the id and the symbol in each name: `SYMBOL|id` and `id|SYMBOL` hold both, other names one."""
    parts = pc.split_pattern(pc.binary_join_element_wise(names, "", "|"), "|")
    halves = [pc.if_else(pc.is_in(half := pc.list_element(parts, i), _NO_NAMES), None, half) for i in range(2)]
    kinds = [(half, pc.match_substring_regex(half, r"^(\d+$|ENS.{12})")) for half in halves]
    identifier = pc.coalesce(*(pc.if_else(is_id, half, None) for half, is_id in reversed(kinds)))
    return identifier, pc.coalesce(*(pc.if_else(is_id, None, half) for half, is_id in kinds))


def _labels(var: pd.DataFrame) -> _Labels:
    found = find_column(var.columns, "symbol"), find_column(var.columns, "gene_id", "entrez")
    texts = [_text(var.index), *(_text(var[name]) for name in found if name is not None)]
    if (labels := next((labels for earlier, labels in tuple(_RECENT) if earlier == texts), None)) is None:
        _RECENT.append((texts, labels := _label(*map(_plain_ids, texts))))
    return labels


def _label(own: pa.Array, *columns: pa.Array) -> _Labels:
    are_probes = _are_probes(own)
    if columns and (are_probes or own[:3].to_pylist() in (["0", "1", "2"], ["1", "2", "3"])):
        own, are_probes = pc.coalesce(*reversed(columns)), False
    identifiers, symbols = zip(*(_split_compound(names) for names in (own, *columns)), strict=True)
    identifier, given = pc.coalesce(*identifiers), pc.coalesce(*symbols[1:], symbols[0], own)
    identifier = pa.nulls(len(own), pa.string()) if are_probes else identifier
    species, rows = HUMAN, _find(HUMAN, identifier, symbols, given)
    # The two species share a few symbols, such as C3 and F2, and a xenograft's list is half human.
    if 3 * (n_human := int((rows >= 0).sum())) < len(rows):
        in_mouse = _find(MOUSE, identifier, symbols, given)
        if (in_mouse >= 0).sum() > max(2 * n_human, _FEWEST_KNOWN * len(rows)):
            species, rows = MOUSE, in_mouse
    known = species.take("symbol", rows)
    is_family = as_mask(pc.is_in(known, shared_symbols()))
    are_made_up = len(rows) >= 50 and (rows >= 0).mean() < _FEWEST_KNOWN  # then a former symbol such as G10 is chance
    is_doubtful = is_family | (are_made_up & as_mask(pc.not_equal(known, given)))
    rows[is_doubtful & as_mask(pc.is_null(identifier))] = -1
    known = pc.if_else((rows >= 0) & ~is_family, known, None)
    given = pc.if_else(pc.is_in(given, shared_symbols()), own, given)
    return _Labels(own, identifier, pc.coalesce(known, given), given, rows, are_probes, species)


def _find(species: Species, identifier: pa.Array, symbols: Sequence[pa.Array], given: pa.Array) -> np.ndarray:
    """Find each gene by its id, else by a symbol as it is written, else as it was before a tool respelled it."""
    rows = species.resolve(identifier)
    for names in symbols:
        rows[rows < 0] = species.resolve(names.filter(rows < 0))
    respelled = pc.replace_substring_regex(_hyphenated(rest := given.filter(rows < 0)), r"^(C[\dXY]+)ORF", r"\1orf")
    rows[rows < 0] = species.resolve(pc.if_else(pc.equal(respelled, rest), None, respelled))
    return rows


def _are_probes(names: pa.Array) -> bool:
    """Tell numbered probes or rows, many of which are Entrez ids by chance, from true Entrez ids."""
    numbers = names.filter(pc.and_(pc.ascii_is_decimal(names), pc.less(pc.binary_length(names), 16)))
    if len(numbers) < max(20, len(names) / 2):
        return False
    values = numbers.cast(pa.int64()).to_numpy()
    if (is_a_run := np.ptp(values) == len(numbers) - 1) or len(numbers) < 50:
        return bool(is_a_run)
    # Any long list of Entrez ids reaches six digits, where retired ones are common. Other species' are all unknown.
    return bool(0.02 < (HUMAN.resolve(numbers) >= 0).mean() < (0.5 if values.max() >= 100_000 else 0.9))


def _hyphenated(names: pa.Array) -> pa.Array:
    """Undo R's HLA.DRA, and the HLA_DRA of tools that allow no hyphen."""
    return pc.replace_substring(pc.replace_substring(names, ".", "-"), "_", "-")


def _shared_labels(mine: _Labels, theirs: _Labels) -> pa.Array:
    """Return each row's most specific label that the other side has too."""
    kinds = zip(mine.kinds, theirs.kinds, strict=True)
    return pc.coalesce(*(pc.if_else(pc.is_in(own, others, skip_nulls=True), own, None) for own, others in kinds))


def _in_both(query_keys: pa.Array, target_keys: pa.Array) -> pa.Array:
    return pc.unique(target_keys.filter(pc.is_in(target_keys, query_keys, skip_nulls=True)))
