"""Turn an analysis's input settings into a list of files, without importing any reader."""

import gzip
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any

from signrate.errors import InputError, listing, nearest
from signrate.settings import InputSettings, Settings, several

SCORE_KEYS = ("statistic", "effect", "pvalue")
# The settings that a file may have for itself. Otherwise it takes those of the analysis.
OPTIONS = (
    *("labels", "gene_labels", "feature_reference", "columns"),
    *("genome", "layer", "modality", "sheet"),
)
# Where Cell Ranger puts the matrix in its outs folder, best first.
_MATRIX_PLACES = (
    "filtered_feature_bc_matrix.h5",
    "sample_filtered_feature_bc_matrix.h5",
    "filtered_gene_bc_matrices_h5.h5",
    "filtered_feature_bc_matrix",
    "sample_filtered_feature_bc_matrix",
    "filtered_gene_bc_matrices",
)
# What STAR, salmon, RSEM and kallisto call one sample's counts, with genes before transcripts.
_SAMPLE_FILES = (
    *("ReadsPerGene.out.tab", "quant.genes.sf", "quant.sf"),
    *(".genes.results", ".isoforms.results", "abundance.tsv"),
)
_TEXT_FILE = re.compile(r"\.(txt|tsv|tab|out|counts?|htseq|featurecounts)(\.gz)?$", re.IGNORECASE)


@dataclass(frozen=True)
class LabelFile:
    """A table of annotations. `id` names its key columns, or maps the data's columns to them."""

    path: Path
    id: Any = None
    sheet: str | None = None
    # The table as read, by the columns sought. Hundreds of files may share it.
    opened: dict[tuple[str, ...], Any] = field(default_factory=dict, compare=False, repr=False)

    @property
    def id_columns(self) -> list[str]:
        """The table's own names for its key columns."""
        return list(map(str, several(self.id.values() if isinstance(self.id, dict) else self.id)))


@dataclass(frozen=True)
class InputFile:
    """One file, 10x folder or object in memory (`data`), with the settings that apply to it.

    `suffix` chooses the format. `inherited` names the settings that came from the analysis.
    `parsed` is the file and the key under which `convert` has left the counts.
    """

    name: str
    suffix: str
    path: Path | None = None
    data: Any = None
    replicate: str | None = None
    labels: LabelFile | None = None
    gene_labels: LabelFile | None = None
    feature_reference: LabelFile | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    constants: Mapping[str, object] = field(default_factory=dict)
    genome: str | None = None
    layer: str | None = None
    modality: str | None = None
    sheet: str | None = None
    inherited: frozenset[str] = frozenset()
    parsed: tuple[str | Path, str] | None = None

    def fixed_labels(self, settings: Settings) -> dict[str, object]:
        """Return the labels that hold for the whole file, under the analysis's spelling."""
        spelling = {name.casefold(): name for name in _label_columns(settings)}
        fixed = {
            spelling.get(str(name).strip().casefold(), str(name)): value
            for name, value in self.constants.items()
        }
        if self.replicate is not None:
            fixed[replicate_column(settings)] = self.replicate
        return fixed

    def stored_columns(self, settings: Settings) -> dict[str, str]:
        """Map the other label columns of the analysis to the file's names for them."""
        fixed = self.fixed_labels(settings)
        return {
            name: name if name in ("gene", *SCORE_KEYS) else self.columns.get(name, name)
            for name in _label_columns(settings)
            if name not in fixed
        }


def replicate_column(settings: Settings) -> str:
    """Name the column of replicates, which is optional unless the settings name it."""
    return settings.replicate or "replicate"


def input_files(settings: InputSettings) -> list[str]:
    """List every file that reading the screen opens."""
    paths: list[Path] = []
    for file in list_inputs(settings.path, settings):
        if file.path:
            paths += tenx_files(file.path, file.genome) if file.suffix == ".mtx" else [file.path]
        tables = (file.labels, file.gene_labels, file.feature_reference)
        paths += [table.path for table in tables if table]
    return list(dict.fromkeys(map(str, paths)))


def list_inputs(data: Any, settings: InputSettings) -> list[InputFile]:
    """Expand one input, a list of them, or a mapping from replicates to either."""
    named = isinstance(data, dict) and "path" not in data
    shared = {key: getattr(settings, key) for key in OPTIONS if getattr(settings, key)}
    shared |= _label_files(shared)
    files = [
        _input_file(item, str(name) if named else None, shared)
        for name, items in (data.items() if named else [(None, data)])
        for item in (items if isinstance(items, list | tuple) and items else [items])
    ]
    if settings.kind == "bulk":
        files = [one for file in files for one in _one_for_each_sample(file)]
    if not files:
        raise InputError("`path` names no file.")
    seen = set()
    for file in files:
        scores = tuple(file.columns.get(key) for key in SCORE_KEYS)
        origin = file.path.resolve() if file.path else id(file.data)
        # Hashed samples share a matrix, and each has its own table of labels.
        identity = (origin, str(file.sheet).casefold(), file.modality, scores, repr(file.labels))
        if identity in seen:
            raise InputError(
                f"{file.name} is listed twice, and data always agrees with itself. If it holds "
                "several replicates, give it once and name their column in `replicate`."
            )
        seen.add(identity)
    return files


def sample_files(folder: Path) -> list[Path]:
    """List the files of one sample each in a folder and its subfolders, or none if it has none.

    featureCounts and HTSeq have no fixed names, so their files are those that list the same genes.
    """
    found = [*folder.glob("[!.]*"), *folder.glob("[!.]*/[!.]*"), *folder.glob("[!.]*/*/[!.]*")]
    found = sorted(path for path in found if path.is_file())
    for ending in _SAMPLE_FILES:
        if named := [path for path in found if path.name.removesuffix(".gz").endswith(ending)]:
            return named
    by_gene: dict[bytes, list[Path]] = {}
    for path in found:
        if _TEXT_FILE.search(path.name) and (gene := _counted_gene(path)):
            by_gene.setdefault(gene, []).append(path)
    groups = [paths for paths in by_gene.values() if len(paths) > 1]
    if len(groups) > 1:
        raise InputError(
            f"{folder}: files such as {listing(paths[0] for paths in groups)} count different "
            "things. List the right files in `path`."
        )
    return groups[0] if groups else []


def _counted_gene(path: Path) -> bytes | None:
    """Return the gene in a file's third line, if that line has the count of a single sample."""
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            *_, cells = (file.readline(1 << 20).rstrip().split(b"\t") for _ in range(3))
    except (OSError, EOFError) as error:
        raise InputError(f"{path}: the file cannot be read: {error}") from None
    is_number = [bool(re.fullmatch(rb"\d+(\.\d+)?", cell)) for cell in cells[1:]]
    is_one_count = is_number[-1:] == [True] and not any(is_number[:-1])
    # featureCounts puts a gene's strand and length before its count.
    has_strand = len(cells) >= 7 and cells[4][:1] in (b"+", b"-", b".") and sum(is_number[4:]) == 2
    return cells[0] if is_one_count or has_strand else None


def _one_for_each_sample(file: InputFile) -> list[InputFile]:
    if file.path is None or not file.path.is_dir() or any(file.path.glob("*.mtx*")):
        return [file]
    paths = sample_files(file.path)
    return [replace(file, name=str(path), suffix="", path=path) for path in paths] or [file]


def tenx_files(path: Path, genome: str | None = None) -> list[Path]:
    """Find the matrix, features and barcodes, from a 10x folder or from the matrix's own path."""
    if path.is_dir():
        visible = sorted(file for file in path.iterdir() if not file.name.startswith("."))
        matrices = [file for file in visible if file.name.endswith((".mtx", ".mtx.gz"))]
        genomes = [sub.name for sub in visible if _named(sub, "matrix.mtx")]
        if not matrices and genomes:
            if genome not in genomes and (genome or len(genomes) > 1):
                raise InputError(
                    f"{path}: choose one of the folders {listing(genomes)}, by `genome` or `path`."
                )
            return tenx_files(path / (genome or genomes[0]))
        if not matrices:
            raise InputError(_why_not_tenx(path))
        if len({matrix.name.removesuffix(".gz") for matrix in matrices}) > 1:
            choices = listing(matrix.name for matrix in matrices)
            raise InputError(f"{path}: give the path of one of the matrices {choices}.")
        path = matrices[0]
    if not path.is_file():
        raise InputError(f"{path}: there is no such file or folder.")
    stem = path.name.removesuffix(".gz").removesuffix(".mtx").removesuffix("matrix")
    prefixes = [stem + joint for joint in ("", "_", ".", "-")]
    found = [path]
    for names in (("features.tsv", "genes.tsv"), ("barcodes.tsv",)):
        wanted = [prefix + name for prefix in prefixes for name in names]
        options = [file for name in wanted for file in _named(path.parent, name)]
        if not options:
            raise InputError(f"{path}: there is no {wanted[0]}(.gz) beside it.")
        found.append(options[0])
    return found


def _why_not_tenx(folder: Path) -> str:
    samples = [*folder.glob("per_sample_outs/*/"), *folder.glob("outs/per_sample_outs/*/")]
    if samples:
        return (
            f"{folder} is from `cellranger multi`, which keeps each sample's cells in "
            f"per_sample_outs. Give one or more of {listing(sorted(samples))} as `path`."
        )
    if sample_files(folder):
        return f"{folder} holds a file of counts for each sample. Set `kind: bulk`."
    return (
        f"{folder}: this is not a 10x folder, as it has no matrix.mtx(.gz), and it has no files of "
        "counts from STAR, salmon, kallisto, RSEM, featureCounts or HTSeq."
    )


def _label_columns(settings: Settings) -> list[str]:
    return list(dict.fromkeys([*settings.label_columns(), replicate_column(settings)]))


def _named(folder: Path, name: str) -> list[Path]:
    return [file for file in (folder / name, folder / f"{name}.gz") if file.is_file()]


def _with_path(setting: Any, allowed: tuple[str, ...]) -> dict[str, Any]:
    own = dict(setting) if isinstance(setting, dict) else {"path": setting}
    unknown = [key for key in own if key not in ("path", *allowed)]
    if unknown:
        place = own.get("path", "A file")
        raise InputError(
            f"{place}: {unknown[0]!r} is not a setting here. {nearest(unknown[0], allowed)}"
        )
    if isinstance(own.get("path"), str | PathLike):
        own["path"] = Path(own["path"]).expanduser()
    elif not hasattr(own.get("path"), "shape"):
        raise InputError(f"{setting!r} must be a path, or a mapping with the key 'path'.")
    return {key: value for key, value in own.items() if value is not None}


def _input_file(setting: Any, replicate: str | None, shared: Mapping[str, Any]) -> InputFile:
    given = _with_path(setting, (*OPTIONS, "constants"))
    source = given.pop("path")
    turned_off = setting.keys() if isinstance(setting, dict) else ()
    inherited = {key: value for key, value in shared.items() if key not in turned_off}
    options = inherited | given
    if isinstance(source, Path):
        path, found = _cell_ranger_outs(source)
        options = found | options
        suffix = Path(path.name.lower().removesuffix(".gz")).suffix
        in_folder = path.is_dir() and suffix != ".zarr"
        file = InputFile(str(source), ".mtx" if in_folder else suffix, path)
    else:
        name = f"the {type(source).__name__}" + (f" of {replicate}" if replicate else "")
        file = InputFile(name, ".h5ad" if hasattr(source, "obs") else "", data=source)
    for key in ("columns", "constants"):
        if not isinstance(options.get(key, {}), dict):
            raise InputError(f"{file.name}: `{key}` must be a mapping, as in {{drug: x}}.")
    options |= _label_files(options)
    return replace(file, **options, replicate=replicate, inherited=frozenset(inherited))


def _label_files(options: Mapping[str, Any]) -> dict[str, LabelFile]:
    return {
        key: LabelFile(**_with_path(options[key], ("id", "sheet")))
        for key in ("labels", "gene_labels", "feature_reference")
        if key in options and not isinstance(options[key], LabelFile)
    }


def _cell_ranger_outs(path: Path) -> tuple[Path, dict[str, Path]]:
    """Return the matrix in a folder of Cell Ranger's, and the tables of guides beside it."""
    folders = [path / sub for sub in ("", "count", "outs", "outs/count")] if path.is_dir() else []
    for folder in folders:
        matrices = [folder / name for name in _MATRIX_PLACES if (folder / name).exists()]
        if matrices:
            tables = {
                "labels": _named(folder / "crispr_analysis", "protospacer_calls_per_cell.csv"),
                "feature_reference": _named(folder / "crispr_analysis", "feature_reference.csv")
                + _named(folder, "feature_reference.csv"),
            }
            return matrices[0], {key: files[0] for key, files in tables.items() if files}
    return path, {}
