import gzip
import io
import tarfile

import pytest
from stand_in_checks import StandIn, error_page, first_half

from signrate_paper.rehearsal.shifrut2018 import tar_bytes
from signrate_paper.sources import shifrut2018
from signrate_paper.sources.shifrut2018 import ARCHIVE, SAMPLES

MATRIX, GUIDES = SAMPLES["D2N"].matrix, SAMPLES["D2N"].guides


@pytest.fixture(scope="module")
def stand_in(tmp_path_factory):
    return StandIn.write(tmp_path_factory.mktemp("shifrut"), "shifrut2018", cells=400, genes=60)


@pytest.fixture(scope="module")
def data(stand_in, tmp_path_factory):
    return stand_in.prepare(tmp_path_factory.mktemp("out"))


def inside(name, change):
    """Turn a change of a member's bytes into a change of its tar archive."""

    def repack(content):
        with tarfile.open(fileobj=io.BytesIO(content)) as archive:
            members = {member.name: archive.extractfile(member).read() for member in archive}
        if name.endswith(".gz"):
            return tar_bytes(
                members | {name: gzip.compress(change(gzip.decompress(members[name])))}
            )
        return tar_bytes(members | {name: change(members[name])})

    return repack


def test_what_was_planted_is_recovered(stand_in, data):
    stand_in.assert_recovered(data)
    assert data.obs_names.str.split(":").str[1].has_duplicates
    assert data.obs["target"].isna().mean() > 0.4
    assert data.uns["facts"]["targets"] == 20


def test_unassigned_cells_can_be_left_out(stand_in, data, tmp_path):
    assigned = stand_in.prepare(tmp_path, include_unassigned=False)
    assert assigned.to_df().equals(data[data.obs["target"].notna()].to_df())


def test_without_a_checksum_the_sizes_must_match(stand_in, data, tmp_path, monkeypatch, capsys):
    wrong = "listed_genes is 60, .*cells_D2S is 400, not 13816"
    stand_in.refused(tmp_path, wrong, published=True)
    sizes = {fact: data.uns["facts"][fact] for fact in shifrut2018.PUBLISHED}
    monkeypatch.setattr(shifrut2018, "PUBLISHED", sizes)
    assert not stand_in.prepare(tmp_path, published=True).uns["simulated"]
    assert "control_cells is" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (error_page, "is damaged"),
        (first_half, "is damaged"),
        (lambda _: tar_bytes({"other.txt": b""}), "lacks GSM3375483_D1N_matrix.tar.gz"),
        (inside(GUIDES, lambda text: text.replace(b"gRNA.ID", b"guide")), "gRNA.ID"),
        (inside(GUIDES, lambda text: text.replace(b"ES.sg", b"sg")), "name no target"),
        (inside(GUIDES, lambda text: text.replace(b"\nA", b"\nN")), "gives no NonTarget guide"),
        (inside(GUIDES, lambda text: text + text.splitlines(True)[1]), "barcodes are repeated"),
        (inside(MATRIX, inside("genes.tsv", bytes.lower)), "other genes than the first"),
        (inside(MATRIX, inside("barcodes.tsv", lambda text: text[19:])), f"{MATRIX}.* has 99"),
        (inside(MATRIX, inside("matrix.mtx", lambda t: t.replace(b" 1\n", b" -1\n"))), "a count"),
    ],
)
def test_a_bad_archive_is_refused(stand_in, tmp_path, change, message):
    stand_in.with_bytes(tmp_path, ARCHIVE, change).refused(tmp_path, message)
