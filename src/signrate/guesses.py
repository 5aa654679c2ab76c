"""Every guess from a name: what columns and labels tend to be called.

`init` writes these guesses down for the user to check. A run uses them to decide what to ask.
"""

import re
from collections.abc import Iterable

import pandas as pd

from signrate.labels import likeness

# What stands between the guides that were called in one cell.
BETWEEN_GUIDES = r"\s*[|;,]\s*"

# What a column of genes tends to be called, as `likeness` spells it.
SYMBOL_COLUMNS = (
    *("symbol", "gene symbol", "gene symbols", "genesymbol", "gene name", "gene names", "genename"),
    *("feature name", "gene short name", "pr gene symbol", "hgnc symbol", "external gene name"),
)
GENE_COLUMNS = ("gene", "genes", "gene id", "geneid", *SYMBOL_COLUMNS, "names", "feature", "hugo")

# The words that suggest each role, the likeliest first. Each may go on with 's', 'id' or 'name'.
_WORDS = {
    "perturbation": (
        *(r"perturb\w*", "pert (iname|id)$", r"target\w*", "drug", "compound", r"\w*treat\w*"),
        *(r"gene\w*", "condition", "genotype", "strain", "broad sample", "group", r"\w*cluster"),
        "contrast",
    ),
    "guide": ("guide|s?grna|protospacer|sg|feature call",),
    "reagent": ("(si|esi|sh|ds)rna|hairpin|oligo|morpholino|aso|construct|reagent",),
    "dose": ("(i?dose|conc|concentration|mmole)(?! unit)",),
    "measure of dose": ("[mnuµ]m|moi",),
    "time": ("(i?time|timepoint)(?! unit)|day|hour|hr",),
    "cell type": ("cell ?(type|line)",),
    "replicate": ("(bio)?(replicate|rep)", "donor", "patient", "mouse|animal"),
    "batch": ("batch",),
    "lane": ("lane|gem ?(group|well)|channel|^file$",),
    "culture plate": ("plate(?! (map|well))",),
    # Whatever was handled together, and so may stand in for a plate.
    "plate": ("plate|batch|lane|gem|gemgroup|channel|file",),
    "well": ("well|position",),
    "unit": ("well", "sample|orig ident"),
    "gene name": (r"symbol|hugo|hgnc|id|name|entrez\w*|ensembl|ncbi|uniprot|^gene$",),
    "role": ("^(role|label|class|category|type|kind)$",),
    # Repeated measurements of one sample.
    "technical": (r"tech\w*|injection|inj|site|field|fov|image|aliquot|lane|flow ?cell",),
    # What was treated on its own, and may have been measured several times.
    "specimen": ("well", "sample|biosample|orig ident|library|lib|culture|specimen|dish|flask"),
    # The background against which a treatment is given.
    "context": ("genotype|background|strain|cell ?line|line|tissue|diet|stim(ulation|ulus)?",),
    "genotype": ("genotype|background|strain",),
    "sex": ("sex|gender",),
    "target": (r"target\w*",),
    # What sorts or counts another column's labels, as 'pert_type' and 'guide_umis' do.
    "description": ("type|class|role|category|n|num|umi|count|fraction|is",),
    "analyte": ("protein|peptide|uniprot|metabolite|lipid|analyte|compound|cytokine|phosphosite",),
    "covariate": ("sex|gender|age|bmi|weight",),
    # Numbers that are fixed before the measurement, and are known to change it.
    "trait": ("age|rine?|rqn|dv|pmi|passage",),
    # What is worked out from the measurements, so that a treatment can change it.
    "outcome": (
        r"leiden|louvain|\w*cluster|snn res|kmeans|cell ?(type|state)|annotation|predicted",
        r"phase|cell cycle|mixscape|pseudotime|\w*doublet|sc ?dbl ?finder|scrublet",
        r"annot?|\w*clustering|majority voting|ontology|azimuth|state|lineage|subtype|niche",
        "singler|celltypist|sca?n?vi label|^ident$",
    ),
    "cluster": (r"leiden|louvain|\w*cluster(ing)?|snn res|kmeans",),
    "flag": ("outlier|flag(ged)?|pass(ed)?|fail(ed)?|excluded?|viability|quality|qc",),
    "run": (
        "run|experiment|exp|session|date|operator|cage|litter|cohort",
        "flow ?cell|sequencer|instrument|read group|prep|extraction|kit|lot",
    ),
    "file": ("^file$",),
    "place": ("(well|plate) (row|col(umn)?)|^(metadata )?(row|col(umn)?)$|position",),
    # What says more about a treatment, and nothing about how its samples were handled.
    "annotation": (
        r"moa|mechanism|smiles|inchi\w*|pubchem|chembl|cas|catalog(ue)?|vendor|pathway",
        "mw|molecular|formula|[ie]c|alias|synonym|chr(om(osome)?)?|locus|tss|transcript",
        r"target\w*|gene|symbol|orf|ensembl|entrez|n?pert\w*|drug|compound|broad sample",
        "control|ctrl|role|feature call|num features",
    ),
    "quality": (
        "^n|num|total|count|umi|read|depth|pct|percent|fraction|mito|score|qc|quality|rin",
        "(rna|dna|cdna|lib|library|protein) (conc|concentration|yield|amount)",
    ),
}

_METADATA = re.compile(r"(image[_. ])?metadata[_. ]", re.IGNORECASE)
# The patterns below match names and labels as `likeness` spells them.
_DESIGN_COLUMN = re.compile(
    r"(plate|well|row|col(umn)?|site|field|batch|rep(licate)?|lane|sample|donor|image|table|object)"
    r"[ .]?(id|number|no)?|(dose|conc(entration)?|time( ?point)?)([ .(]+([munµμ]?m|h|hr|d)\)?)?|id"
)
# What CellProfiler and plate readers record about their own work.
_BOOKKEEPING = re.compile(
    r"(.* )?(image|object|table) ?number|(.* )?number object number|(\w+ )?parent \w+"
    r"|(image )?(group (index|number|length)|(executiontime|moduleerror|imageset|imageid).*"
    r"|(file|path)name .*|(url|md5digest|frame|series|scaling|channel|height|width) orig.*)"
    r"|index|(run|injection|acquisition) ?order|barcode|timestamp"
)
_ANNOTATION = re.compile(
    r"(gene|transcript|effective|exon)?[ .]?(length|start|end|id)|chr(om(osome)?)?( name)?|strand"
    r"|(start|end) position|pos(ition)?|width|gc( content)?|entrez.*|ncbi.*|tax(on)?[ .]?id"
    r"|n\.(proteotypic\.)?sequences|((razor \+ )?unique )?peptides|q-value|precursor\.charge"
)
_GUIDE_PREFIX = re.compile(r"^sg(RNA)?[-_.]?(?=[A-Za-z])")
_GUIDE_NUMBER = re.compile(r"(?<=.)([-_.: ]+(sgRNA|gRNA|guide|sg|g)?[-_]?|sg|g)\d+$")
_UNASSIGNED = re.compile(
    r"doublets?|multiplets?|multiple|ambiguous|un(assigned|determined|known|labell?ed)|negative"
    r"|none|ignore|not? ?(assigned|call|guide|s?grna)( detected)?"
)

_NUMBERED_REAGENT = re.compile(
    r"((e?si|sh|ds|sg)(rna)?|grna|guide|hairpin|oligo|aso)([-.# ]*\d+|[-.# ]+[a-z])"
)
_GENE_ID = re.compile(r"ens[a-z]*[gt]\d{6}|[nx][mr] \d{4}|fb(gn|tr)\d|wbgene\d|at\dg\d{5}")
_TOTAL_COUNTS = re.compile(
    r"(?!.*(guide|grna|adt|hto|mt\b|mito|ribo|log|pct)).*(total|count|umi|lib)"
)
# What the columns of a table of results tend to be called, the likeliest first.
RESULT_COLUMNS = {
    "effect": (
        *("log2FoldChange", "logFC", "avg_log2FC", "avg_logFC", "neg|lfc", "log2FC"),
        *("log_2_fold_change", "log2_fold_change", "lfc", "effect", "estimate", "beta"),
    ),
    "pvalue": ("pvalue", "P.Value", "p_val", "neg|p-value", "p_value", "p-value", "pval", "p"),
    "statistic": ("scores", "z", "zscore", "z_score", "statistic", "stat", "t", "score"),
}

_NUMBERED = r"([-. ]*(g|sg|guide)?\d+)*"
_REAGENT = r"(((sg|si|sh)(rna)?|grna)[- ]?)?"
_CONTROL = r"(neg(ative)?.?)?(control|ctrl|ctl)s?"
_NON_TARGETING = (
    rf"{_REAGENT}(non?.?(target(ing)?|silencing)(.?{_CONTROL}.*)?|ntc?(.{_CONTROL})?"
    rf"|scr(ambled?|(?!g))(.{_CONTROL})?){_NUMBERED}"
)
_VEHICLE = "dmso|vehicle|veh|etoh|saline|pbs|solvent"
_UNTREATED = "untreated|untrt|unperturbed|unstim(ulated)?|un(infec|transfec|transduc)ted|mock|sham"
# The kinds of control, from the most like a treatment in its handling to the least.
_CONTROLS = (
    _NON_TARGETING,
    _VEHICLE,
    rf"{_REAGENT}({_CONTROL}|negcon){_NUMBERED}|(si|sh|sg)(neg|nc|con)",
    rf"{_REAGENT}(safe.?(harbou?r|targeting)|aavs1|intergenic){_NUMBERED}",
    rf"{_REAGENT}(lacz|luc(iferase)?|e?gfp|empty( vector)?|ev|vector){_NUMBERED}",
    rf"{_UNTREATED}|naive|baseline|no (drug|treatment)|water",
    r"wt|wild.?type|parental",
)
_CONTROL_WORD = re.compile(rf"\b({_CONTROL}|{_VEHICLE}|{_UNTREATED}|(si|sh|sg)(nt|scr|ctrl))\b")
# A positive control, and the name of a comparison, mention controls without being any.
_NO_CONTROL = re.compile(r"\bpos(itive)?\b|\b(vs|versus|over|minus)\b| - ")
# The likeliest control is plainly the one if it has this many times the rows of any other.
_PLAIN_MAJORITY = 3


def is_named(column: str, *roles: str) -> bool:
    """Say whether one of the words in a column's name suggests one of these roles.

    >>> is_named("Metadata_PlateID", "plate"), is_named("template", "plate")
    (True, False)
    """
    return bool(columns_named([column], *roles))


def columns_named(columns: Iterable[object], *roles: str) -> list[str]:
    """List the columns whose names suggest a role: the likeliest first, and then the shortest.

    >>> columns_named(["donor", "bio_rep", "rep", "report"], "replicate")
    ['rep', 'bio_rep', 'donor']
    """
    spellings = {
        name: _spellings(without_metadata(name)) for name in sorted(map(str, columns), key=len)
    }
    found = (
        name
        for role in roles
        for words in _WORDS[role]
        for name, own in spellings.items()
        if re.search(rf"\b({words})(s|id|name)?\b", own, re.MULTILINE)
    )
    return list(dict.fromkeys(found))


def _spellings(name: str) -> str:
    """Put a name's words on two lines: a capital starts a word in 'PlateID', but not in 'siRNA'."""
    by_capitals = re.findall(r"[A-Z]?[a-zµ]+|[A-Z]+(?![a-z])", name)
    by_marks = re.findall(r"[^\W_\d]+", name)
    return f"{' '.join(by_capitals)}\n{' '.join(by_marks)}".lower()


def is_metadata(name: str) -> bool:
    """Say whether a column is a label by the convention of pycytominer and CellProfiler."""
    return bool(_METADATA.match(name))


def without_metadata(name: str) -> str:
    """Shorten 'Metadata_Plate' and 'Image_Metadata_Plate' to 'Plate'."""
    return _METADATA.sub("", name, count=1) if is_metadata(name) else name


def is_design_column(name: object) -> bool:
    """Say whether a column's name shows that it labels rows, even if it holds numbers."""
    return bool(_DESIGN_COLUMN.fullmatch(likeness(name)))


def is_bookkeeping(name: object) -> bool:
    """Say whether a column of numbers is a program's record of its work, such as 'Group_Index'."""
    return bool(_BOOKKEEPING.fullmatch(likeness(name)))


def is_annotation(name: object) -> bool:
    """Say whether a column of numbers describes a gene or a guide, and counts nothing."""
    return bool(_ANNOTATION.fullmatch(likeness(name)))


def is_total_counts(name: object) -> bool:
    """Say whether a column could hold each cell's total over all genes."""
    return bool(_TOTAL_COUNTS.match(likeness(name)))


def are_gene_ids(labels: Iterable[object]) -> bool:
    """Say whether most labels are a database's ids of genes or transcripts."""
    return bool(pd.Series([bool(_GENE_ID.match(likeness(one))) for one in labels]).mean() > 0.5)


def is_numbered_reagent(label: object) -> bool:
    """Say whether a label numbers one of a target's reagents, as 'siRNA2' and 'sh-1' do."""
    return bool(_NUMBERED_REAGENT.fullmatch(likeness(label)))


def is_unassigned(label: object) -> bool:
    """Say whether a cell's label means that it has no single guide or target, as 'Doublet' does."""
    return bool(_UNASSIGNED.fullmatch(likeness(label)))


def is_non_targeting(label: object) -> bool:
    """Say whether a label names a guide or siRNA that matches no gene."""
    return bool(re.fullmatch(_NON_TARGETING, likeness(label)))


def is_vehicle(label: object) -> bool:
    """Say whether a label names a drug's solvent."""
    return bool(re.fullmatch(_VEHICLE, likeness(label)))


def control_candidates(labels: pd.Categorical) -> list[list[str]]:
    """List the sets of labels that could each be the controls, the likeliest first.

    >>> control_candidates(pd.Categorical(["untreated", "siNT", "siMYC", "A_vs_control"]))
    [['siNT'], ['untreated']]
    """
    rows = labels.value_counts().to_dict()
    spelt = {name: likeness(name) for name, count in rows.items() if count}
    if len(spelt) > 50 and rows.get("CTRL", 0) <= 2 * pd.Series(rows).median():
        spelt.pop("CTRL", None)  # It is also a human gene.
    found = []
    for pattern in map(re.compile, _CONTROLS):
        if kind := [name for name, text in spelt.items() if pattern.fullmatch(text)]:
            found.append(kind)
            spelt = {name: text for name, text in spelt.items() if name not in kind}
    mentions = [
        name
        for name, text in spelt.items()
        if _CONTROL_WORD.search(text) and not _NO_CONTROL.search(text)
    ]
    found += [[name] for name in sorted(mentions, key=rows.__getitem__, reverse=True)]
    if len(found) < 2:
        # Beside other controls, 'none' more likely marks cells without a guide.
        return found or [[name] for name, text in spelt.items() if text == "none"]
    # KO_DMSO is the control of KO_drug, however few rows it has.
    treated = {word for name in spelt.keys() - mentions for word in spelt[name].split()}
    is_paired = any(treated.intersection(spelt[name].split()) for name in mentions)
    first, *others = (sum(rows[name] for name in kind) for kind in found)
    return found[:1] if first >= _PLAIN_MAJORITY * max(others) and not is_paired else found


def are_positions(column: str, labels: Iterable[object]) -> bool:
    """Say whether a column holds places on a plate: by its name, or by labels in several rows.

    >>> are_positions("x", ["A01", "B2"]), are_positions("x", ["D1", "D2"])
    (True, False)
    """
    if is_named(column, "well") and not is_named(column, "lane"):
        return True
    places = [re.fullmatch(r"(A?[A-Z])\d\d?|r(\d\d)c\d\d", str(label)) for label in labels]
    return all(places) and len({place[1] or place[2] for place in places if place}) > 1


def describes_treatment(column: str) -> bool:
    """Say whether a column's name shows it to annotate the treatment, or its place on a plate."""
    return is_named(column, "annotation", "guide", "reagent", "dose", "measure of dose", "place")


def is_untreated(label: str, others: Iterable[str]) -> bool:
    """Say whether the controls' label in some column means "none", beside the `others` in it.

    >>> is_untreated("DMSO", ["kinase"]), is_untreated("0", ["0.5", "5"]), is_untreated("0", ["1"])
    (True, True, False)
    """
    text, others = likeness(label), set(others)
    if label in others:
        return False
    if text == "0":  # Batches can be counted from 0, too.
        return others != {str(number + 1) for number in range(len(others))}
    if re.fullmatch(r"0(\.0+)? ?[^\W\d][^\d]*", text):  # A dose of zero, with its unit.
        return True
    is_control = _CONTROL_WORD.search(text) or any(re.fullmatch(kind, text) for kind in _CONTROLS)
    return bool(is_control) or text in ("", "-", "na", "nan", "none", "no", "false", "true", "-666")


def target_in_name(guide: str, genes: set[str]) -> str:
    """Take the marks of a guide off its name, unless they are part of a gene's.

    >>> [target_in_name(name, set()) for name in ("STAT1_2", "STAT1-sg2", "sgSTAT1_2", "STAT1g2")]
    ['STAT1', 'STAT1', 'STAT1', 'STAT1']
    >>> target_in_name("sgNKX2-1", {"NKX2-1"})
    'NKX2-1'
    """
    unnumbered, unprefixed = _GUIDE_NUMBER.sub("", guide), _GUIDE_PREFIX.sub("", guide)
    readings = [guide, unnumbered, unprefixed, _GUIDE_NUMBER.sub("", unprefixed)]
    return next((name for name in readings if name in genes), readings[-1])
