"""The names that people and tools give to columns, and the one error for input that can be read in several ways."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from unbulk._core.inputs import preview

# What a column holds, and its plain names, best first. Each word is a regular expression for a whole name.
NAMES = {
    "sample": "tumorsamplebarcode sample(submitter)?ids? samples? sample(name|barcode|number|no|code) "
    "(bcr)?(sample|aliquot)barcode specimen(id)? gdcaliquot(id)? barcode",
    "patient": "(patient|case|subject|participant|donor)s?(submitter)?(ids?|name|barcode|number|no)? "
    "bcrpatientbarcode submitterid",
    "row_number": r"(column|unnamed)?\d? x v1 index level0 (row|serial|s)?(no|nr|num|number) row(id|names?)?",
    "treatment": r"\w*(treatment|therap|drug|regimen)\w* \w*(diagnosis|followup|exposure|history|detail)id "
    "daystofollowup",
    "run": r"run(accession)? lane fastq\w* fileid",
    "is_primary": "diagnosisisprimarydisease",
    "death_time": r"(days|months|years|time)?to(death|dead) death(days|months|years)to",
    "follow_up_time": r"(days|months|years|time)to(last)?(followup|contact|knownalive) "
    r"(last)?(followup|contact|fu)(time)?(days|months|years)?(to)? (days|months|years)(of)?(last)?(followup|fu)",
    "symbol": "symbol genesymbols? (hugo|hgnc|mgi)symbol genenames? featurename externalgenename symbols hugo "
    "genes? name",
    "gene_id": "ensembl(gene)?ids? ensembl ensgene genestableid geneids? featureid",
    "identifier": r"\w*(id|ref) name gene probe feature",
    "gene_corner": r"\w*(gene|symbol|ensembl|entrez|probe|idref)\w*",
    "corner": r"\w*(gene|symbol|name|sample|probe|feature|ensembl|entrez|transcript|index)\w* \w*(id|ref)",
    "description": r"\w*(length|strand|start)\w* \w*(type|chr|transcriptids) (chr|end|descr)\w*",
    "probe": r"\w*(probe|transcript|isoform|tx)\w* tag reporter",
    "row_name": "targetid id idref",
    "entrez": r"entrez(gene)?(id)? ncbigene\w*id",
    "length": "eff(ective)?length length (exon|gene|feature)length",
    "chromosome": "chromosome chrom chr contig seqnames? chr(om|omosome)?(scaffold)?name genechr(om|omosome)?",
    "annotation": "(gene|tx|transcript)?(start|end|stop|strand|width|size|len|version)(pos|position|bp)? "
    r"id classcode description \w*length(bp|kb)? (locus|hgnc|tax|taxon)id gc \w*gccontent n?exons?(count|number)? "
    "coverage total sum rank significant location (cyto)?band o?mim(id)?",
    "statistic": r"(mean|average|avg|median)\w* \w+(mean|average|avg|median) isde cv mad "
    "(row|grand)?(sum|total|mean|(max|min)(imum)?|std(ev|dev)?|var(iance)?)s? n(um)?(detected|samples|cases)",
    "only_statistic": r"\w*(basemean|dispersion|conflo|confhi)\w* disp(geneest|fit|map) maxcooks svalue "
    "aveexpr logcpm iqr coverage",
    "short_statistic": "lfc(se)? fc (test)?stat sd se sem total(count|read)s?",
    "sample_fact": r"(grand)?total(reads|counts?)? sum(me)? mean average lib(rary)?size sizefactors? age(at\w+)? bmi "
    "group condition batch class label sex gender purity (os|pf[si]|df[si]|dss|rfs)(time|months|days|status|event)?",
    "test": r"\w*(pval(?!b)|padj(?!\d|acent)|fdr|qval|foldchange|log2?fc)\w*",
    "limma": "aveexpr adjpval logcpm",
    "counts": "(raw|read|expected|est|total)?counts? numreads reads raw unstranded stranded(first|second)",
    "tpm": "tpm(unstranded)? scaledestimate",
    "fpkm": "[fr]pkm(unstranded)? fpkmuq(unstranded)?",
    "cpm": "[cr]pm",
    "linear": "norm(ali[sz]ed)?(read)?counts? normali[sz]ed tmm",
    "logged": "log(2|10|1p)?([ct]pm|[fr]pkm|counts?)? vst rlog zscores?",
    "gene_set": "geneset(name)? gsname set(name)? pathway(name)? signature(name)? subtype term(name)? celltype "
    "program(me)? module cluster",
    "set_member": "target (official)?genesymbols? (hugo|hgnc)symbol symbols? gene genename genes markers? members",
    "weight": "weight mor direction (avg)?log2?(fc|foldchanges?)",
    "pair": "interactors",
    "ligand": "ligandcomplex ligand(gene|approved)?symbols? sourcegenesymbol ligand(gene|human|mouse)? from",
    "receptor": "receptorcomplex receptor(gene|approved)?symbols? targetgenesymbol receptor(gene|human|mouse)? to",
    # Variants and segments
    "tumour": r"(tumou?r(sample)?|biopsy|cellline)(id|name)? (depmap|model)id (?!\w*(norm|match))\w*sample(id|name)",
    "id": "id",
    "position": "position pos",
    "start": "start (loc|seg|chrom|chromosome|gene|tx)start start(pos|position)?(bp)?",
    "end": "end (loc|seg|chrom|chromosome|gene|tx)end (end|stop)(pos|position)?(bp)?",
    "ref": "reference(genome)?allele ref(allele)?",
    "alt": "tumorseqallele2 alt(allele)? var(iantallele)? mutatedtoallele",
    "variant_type": "issnv varianttype",
    "alt_count": "taltcount (tumou?r)?(alt|var)(counts?|reads) tumorreads2 mutantallelereadcount",
    "ref_count": "trefcount (tumou?r)?ref(counts?|reads) tumorreads1",
    "depth": "tdepth (tumou?r)?depth total((read)?count)? dp",
    "vaf": "tvaf (tumou?r)?vaf tumorvarfreq tumorf itumorvaf(wu)?",
    "normal_alt": "naltcount normal(alt|var)(counts?|reads) normalreads2",
    "normal_ref": "nrefcount normalref(counts?|reads) normalreads1",
    "normal_depth": "(n|normal)depth",
    "normal_vaf": "(n|normal)vaf",
    "population": "popaf gnomad(e|g|exomes?|genomes?)?(af|all) exac(af|all) afpopmax maxaf",
    "passed": "passed",
    "filter": "filters? judgement",
    "status": "(mutation|somatic)status status (variant)?origin",
    "log2_ratio": "log2ratio(mean)? seg(ment)?mean segcn log2 logr(atio)? cnlrmedian meanlog2copyratio "
    "log2copyratioposterior50 (seg)?medianlogr value mean median",
    "ratio": "(normalized|depth|copy)?ratio",
    "baf": "observedbaf baf bf minorallelefractionposterior50 mafobserved medianratio",
    "median_ratio": "medianratio",
    "squared_log_odds": "mafr",
    "germline_baf": "(germline|normal)baf",
    "zygosity": "zygositynormal",
    "n_probes": "n(um)?probes nummark(ers)? probes numpointscopyratio nratio depthwindowcount",
    "n_het": "nhet nbaf numpointsallelefraction bafcount numsnps lengthsnp",
    "covered_bases": "coveredbases effseglen",
    "copy_number": "correctedcopynumber copynumber tcnem tcn (modal)?total(cn|copynumber) modalcn cnt? c",
    "major": "nmajor nmaj1a major(allele)?(copynumber|cn) cn1",
    "minor_copy_number": "correctedminorcn minor(allele)?(copynumber|cn) nmin(or|1a) lcnem lcn cn2 modal(hscn|a)1 b m",
}
_GDC_ENTITY = re.compile(r"^(cases|demographic|diagnoses|treatments|follow_ups)\.|\.(demographic|diagnoses|samples)$")


def plain_name(column: object) -> str:
    """Reduce a column's name to lower-case letters and digits, without the part that names a table of the GDC."""
    return re.sub(r"[^a-z0-9]", "", _GDC_ENTITY.sub("", str(column).lower()))


def find_columns(columns: Iterable[Any], *roles: str) -> list[Any]:
    """List the columns that hold any of these things, best first."""
    words = [word for role in roles for word in NAMES[role].split()]
    any_word = re.compile("|".join(words))
    found = {column: name for column in columns if any_word.fullmatch(name := plain_name(column))}
    return sorted(found, key=lambda column: [bool(re.fullmatch(word, found[column])) for word in words].index(True))


def find_column(columns: Iterable[Any], *roles: str) -> Any:
    """Return the best column for any of these things, or None."""
    return next(iter(find_columns(columns, *roles)), None)


@lru_cache(maxsize=1 << 12)
def holds(column: object, *roles: str) -> bool:
    """Tell whether a column is named for any of these things."""
    return bool(find_columns([column], *roles))


def ambiguous(where: object, what: str, readings: Iterable[object], remedy: str) -> ValueError:
    """Make the error for input that fits several readings: `what` "could be" each of them."""
    return ValueError(f"{where} is ambiguous: {what} could be any of {preview(readings, 6)}. {remedy}")
