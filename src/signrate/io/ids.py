"""Match ids: exactly, or as Cell Ranger, R and the names of files respell them."""

import re
from collections.abc import Iterator
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from signrate.errors import InputError, listing

# The barcodes of two unrelated 10x samples overlap by a few percent.
LEAST_OVERLAP = 0.1
FILE_SUFFIX = re.compile(
    # STAR joins the names of its files to the sample's without a mark.
    r"(_?(Aligned|ReadsPerGene)\.[\w.]+|(\.(bam|sam|cram|fastq|fq|txt|tsv|csv|tab|counts?|htseq"
    r"|sf|results|raw|d|mzml|wiff|dia|gz|zip))+)$",
    re.IGNORECASE,
)
_FEWEST_BARCODES = 10
_BASES = re.compile("[ACGT]{8,}(?:_[ACGT]{6,})*")


class Ids:
    """Distinct ids, with their other spellings, which are worked out when first needed."""

    def __init__(self, exact: pd.Index) -> None:
        self.exact = exact
        self.are_barcodes = any(_BASES.search(one) for one in exact[:10])
        self.are_files = any(FILE_SUFFIX.search(one) for one in exact[:10])

    @cached_property
    def loose(self) -> pd.Index:
        """The loose spellings. One that several ids share, as CD4+ and CD4- do, is left blank."""
        spellings = _loosely(self.exact)
        return spellings.where(~spellings.duplicated(keep=False), np.arange(len(spellings)))

    @cached_property
    def unsuffixed(self) -> pd.Index:
        """The ids without a suffix such as '-1', if all have the same one."""
        suffix = re.search(r"-\d+$", self.exact[0])
        if suffix and self.exact.str.endswith(suffix[0]).all():
            return self.exact.str.removesuffix(suffix[0])
        return self.exact

    @cached_property
    def barcodes(self) -> "_Barcodes":
        return _Barcodes(self.exact)


class _Barcodes:
    """Ids cut into their bases and the rest, which marks the sample."""

    def __init__(self, ids: pd.Index) -> None:
        texts = ids.tolist()
        bases = [bases_of(text) for text in texts]
        marks = [text.replace(own, "*", 1) for text, own in zip(texts, bases, strict=True)]
        self.samples, self.marks = pd.Index(marks, dtype=object).factorize()
        self.sizes = np.bincount(self.samples)
        codes, self.bases = pd.Index(bases, dtype=object).factorize()
        # Row i marks the ids that have the i-th bases.
        self.holders = sparse.csr_array((np.ones(len(ids), bool), (codes, np.arange(len(ids)))))


def bases_of(id_: str) -> str:
    """Return a barcode without the marks of its sample, or any other id as it is."""
    found = _BASES.search(id_)
    return found[0] if found else id_


def match(own: Ids, theirs: Ids, *, within: bool = False) -> np.ndarray:
    """Return the place of each of our ids among theirs, or -1, by the rule that fits most.

    Their ids are also sought `within` ours, if asked or if ours are the names of files.
    """
    exact = theirs.exact.get_indexer(own.exact)
    is_complete = _count(exact) == min(len(own.exact), len(theirs.exact))
    if is_complete or own.are_barcodes != theirs.are_barcodes:
        return exact
    if own.are_barcodes and 1 in (len(own.barcodes.marks), len(theirs.barcodes.marks)):
        return _match_barcodes(own.barcodes, theirs.barcodes)
    loose = _filled(exact, own.loose, theirs)
    if within or own.are_files:
        return _match_within(loose, own, theirs)
    # Only one side may lose its suffix. If both have one, it tells samples apart.
    without_ours = theirs.exact.get_indexer(own.unsuffixed)
    return max(loose, without_ours, theirs.unsuffixed.get_indexer(own.exact), key=_count)


def _count(places: np.ndarray) -> int:
    return int(np.count_nonzero(places >= 0))


def _loosely(ids: pd.Index) -> pd.Index:
    """Spell ids without case, the marks and the X that R changes, or the zero in the well A01."""
    text = pa.array(ids.to_numpy(object), pa.large_string())
    text = pc.utf8_lower(pc.replace_substring_regex(text, r"^X(\d)", r"\1"))
    text = pc.replace_substring_regex(text, "[[:punct:] ]+", ".")
    text = pc.replace_substring_regex(text, r"(^|\.)([a-z]{1,2})0(\d)$", r"\1\2\3")
    return pd.Index(text.to_numpy(zero_copy_only=False), dtype=object)


def _filled(places: np.ndarray, spellings: pd.Index, theirs: Ids) -> np.ndarray:
    """Match by their loose spellings the ids that have no place yet."""
    is_spelt = np.array([isinstance(spelling, str) for spelling in spellings], bool)
    return np.where((places < 0) & is_spelt, theirs.loose.get_indexer(spellings), places)


def _match_within(places: np.ndarray, own: Ids, theirs: Ids) -> np.ndarray:
    """Give each id that has no place yet the first of its parts that is one of their ids."""
    parts = [(n, part) for n in np.flatnonzero(places < 0) for part in _parts(own.exact[n])]
    spellings = _loosely(pd.Index([part for _, part in parts], dtype=object))
    found = places.copy()
    for (n, _), place in zip(parts, theirs.loose.get_indexer(spellings), strict=True):
        if found[n] < 0:
            found[n] = place
    # Two files that fit one id, such as the lanes of a sample, are not two samples.
    return np.where(pd.Index(found).duplicated(keep=False), places, found)


def _parts(path: str) -> Iterator[str]:
    """Yield the runs of words in a file's name, longest first, and then those in its folders'.

    >>> list(_parts("7/wt_1Aligned.out.bam"))
    ['wt.1Aligned.out.bam', 'wt.1', 'wt', '7']
    """
    *folders, name = re.split(r"[/\\]", path)
    yield ".".join(re.findall(r"[^\W_]+", name))
    for part in [FILE_SUFFIX.sub("", name), *reversed(folders)]:
        words = re.findall(r"[^\W_]+", part)
        for length in range(len(words), 0, -1):
            for start in range(len(words) - length + 1):
                run = ".".join(words[start : start + length])
                if not run.isdecimal() or run == part.partition(".")[0]:  # wt_1 is not sample 1.
                    yield run


def _match_barcodes(own: _Barcodes, theirs: _Barcodes) -> np.ndarray:
    """One side is a single sample. Pair it with the other side's sample that has its barcodes."""
    found = theirs.bases.get_indexer(own.bases)
    # A large table has far more ids than shared barcodes, so only those are looked at.
    shared, their_places = theirs.holders[found[found >= 0]].nonzero()
    repeats, own_places = own.holders[np.flatnonzero(found >= 0)[shared]].nonzero()
    their_places = their_places[repeats]
    single, several = (own, theirs) if len(own.marks) == 1 else (theirs, own)
    samples = several.samples[their_places if several is theirs else own_places]
    overlaps = np.bincount(samples, minlength=len(several.marks))
    least = np.maximum(LEAST_OVERLAP * np.minimum(several.sizes, single.sizes), _FEWEST_BARCODES)
    if (overlaps >= least).sum() > 1 and overlaps.max() < single.sizes[0] * 2 / 3:
        raise InputError(
            "the barcodes fit several samples, such as "
            f"{listing(sorted(several.marks[overlaps >= least]), 3)}. Give the filtered matrix, "
            "and a table that spells the barcodes as the matrix does."
        )
    is_best = (samples == overlaps.argmax()) & ((overlaps == overlaps.max()).sum() == 1)
    places = np.full(len(own.samples), -1)
    places[own_places[is_best]] = their_places[is_best]
    return places
