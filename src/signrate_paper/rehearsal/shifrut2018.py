"""A simulated stand-in for Shifrut 2018, whose knockouts mostly change a cell's total RNA."""

import io
import tarfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd
from isal import igzip

from signrate_paper.rehearsal.cells import Expression, abundance, triplet_lines
from signrate_paper.rehearsal.planted import Planted, barcodes, sparse_effects, symbols
from signrate_paper.sources.shifrut2018 import ARCHIVE, CONTROL, SAMPLES

_TARGETS = [f"SIMKO{number}" for number in range(1, 21)]
_GUIDES = pd.DataFrame(
    [(f"ES.sg{n + 1}.{_TARGETS[n // 2]}", _TARGETS[n // 2], n // 2) for n in range(40)]
    + [(f"ES.sg{n + 1}.{CONTROL}.CTRL{n + 84}", CONTROL, len(_TARGETS)) for n in range(40, 48)],
    columns=["guide", "target", "number"],
)


def write(
    folder: Path, *, seed: int = 0, threads: int = 1, cells: int = 6000, genes: int = 1000
) -> Planted:
    """Write the archive, with `cells` in each stimulated sample and fewer in the others."""
    rng = np.random.default_rng([seed, 4])
    ranks = rng.permutation(genes)
    var = pd.DataFrame({"symbol": symbols(ranks)}, [f"ENSG9{n:010d}" for n in range(genes)])
    effects = 0.06 * sparse_effects(rng, len(_TARGETS) + 1, genes, share=0.5, spread=0.5)
    effects[-1] = 0
    expression = Expression.of(rng, abundance(ranks, genes // 2)[None], effects, noise=0.07)
    shift = np.r_[rng.normal(0, 0.25, len(_TARGETS)), 0]
    members, tables, gene_sums = {}, [], np.zeros(genes, np.int64)
    for name, sample in SAMPLES.items():
        count = cells if sample.condition == "stimulated" else cells // 4
        # Some barcodes with a guide call are not among the matrix's cells.
        codes = barcodes(rng, count * 5 // 4)
        guides = _GUIDES.iloc[rng.integers(len(_GUIDES), size=len(codes))].set_axis(codes)
        sequenced = np.isin(np.arange(len(codes)), rng.choice(len(codes), count, replace=False))
        called = ~sequenced | (rng.random(len(codes)) < 0.48)
        number = guides["number"].to_numpy()[sequenced]
        counts = expression.draw(
            rng,
            depth=rng.lognormal(np.log(1200) + shift[number], 0.35),
            cell_type=np.zeros(count, int),
            perturbation=number,
            strength=np.full(count, 1.0 if sample.condition == "stimulated" else 0.3),
            batch=rng.integers(1 << 30, size=len(effects))[number],
        )
        header = (
            f"%%MatrixMarket matrix coordinate integer general\n%\n{genes} {count} {counts.nnz}"
        )
        matrix = {
            "barcodes.tsv": "".join(codes[sequenced] + "-1\n").encode(),
            "genes.tsv": var.to_csv(sep="\t", header=False).encode(),
            "matrix.mtx": f"{header}\n".encode() + triplet_lines(counts, " ").tobytes(),
        }
        calls = {
            "Cell.BC": codes[called],
            "gRNA.ID": guides["guide"].to_numpy()[called],
            "sample.name": f"{sample.donor}_{'Stim' if name.endswith('S') else 'NoStim'}",
            "UMI.count": rng.geometric(2 / 3, called.sum()),
        }
        members[sample.matrix] = tar_bytes(matrix)
        members[sample.guides] = pd.DataFrame(calls).to_csv(index=False).encode()
        labels = guides[["target", "guide"]][called].reindex(codes[sequenced])
        labels.index = f"{name}:" + labels.index + "-1"
        total = counts.sum(axis=1)
        tables.append(labels.assign(donor=sample.donor, condition=sample.condition, total=total))
        gene_sums += counts.sum(axis=0)
    packed = {name: igzip.compress(content, mtime=0) for name, content in sorted(members.items())}
    (folder / ARCHIVE).write_bytes(tar_bytes(packed))
    truth = pd.DataFrame(effects[:-1], _TARGETS, var.index)
    return Planted(pd.concat(tables), var.assign(total=gene_sums), truth)


def tar_bytes(members: Mapping[str, bytes]) -> bytes:
    """An uncompressed tar archive of the named contents."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()
