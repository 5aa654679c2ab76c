"""What the columns of a screen tend to be called."""

import re
from collections.abc import Iterable

# The words that suggest each role, the likeliest first. Each may go on with 's', 'id' or 'name'.
_WORDS = {
    "perturbation": (
        *(r"perturb\w*", "pert (iname|id)$", r"target\w*", "drug", "compound", r"\w*treat\w*"),
        *(r"gene\w*", "condition", "genotype", "strain", "broad sample", "group", r"\w*cluster"),
        "contrast",
    ),
    "guide": ("guide|s?grna|protospacer|sg",),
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
    "role": ("^(role|label|class|category|type|kind)$",),
}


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
    spellings = {name: _spellings(name) for name in sorted(map(str, columns), key=len)}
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
