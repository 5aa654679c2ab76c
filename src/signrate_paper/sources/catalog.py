"""The built-in data sets: their files, addresses and checksums.

A source with `reads` is opened as a user's own files are. Any other has a reader of its name: a
function in `examples`, or a module with a function `prepare`. This module imports only the
standard library, because the workflow reads it at start-up. CITATION.cff credits the data.
"""

from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class RemoteFile:
    """A file to download, with addresses to try in order and a checksum such as ``md5:...``."""

    name: str
    urls: tuple[str, ...]
    checksum: str | None = None
    size: int | None = None


@dataclass(frozen=True)
class Source:
    """A published data set, and the memory and time to allow for preparing it.

    `reads` maps settings such as `path` and `labels` to the names of the files that they take.
    """

    files: tuple[RemoteFile, ...]
    kind: Literal["counts", "scores", "bulk", "guides", "profiles", "negative_controls"]
    memory_mb: int = 1000
    minutes: int = 10
    reads: dict[str, str] = field(default_factory=dict)


def _at(folder: str, name: str, checksum: str | None, size: int | None) -> RemoteFile:
    return RemoteFile(name, (f"{folder}/{name}",), checksum, size)


_GITHUB = "https://raw.githubusercontent.com"
_GEO = "https://ftp.ncbi.nlm.nih.gov/geo"
_ZENODO = "https://zenodo.org/api/records"
_LINCS = f"{_GEO}/series/GSE70nnn/GSE70138/suppl"
_SCIPLEX = f"{_GEO}/samples/GSM4150nnn/GSM4150378/suppl"
_DRIAD = f"{_GITHUB}/labsyspharm/DRIADrc/5c43e0c385efc80550e768457f6eb9aaf71b7c8e/results"
_BBBC021 = (
    f"{_GITHUB}/cytomining/cytominergallery/05d496f1e0bb80a9f887ae8ea0e47181ade179ff/inst/extdata"
)
_BAYESIAN = "Bayesian_GSE70138_Level4_ZSPC_n335465x978.h5"

_LINCS_TABLES = (
    _at(
        _LINCS,
        "GSE70138_Broad_LINCS_inst_info_2017-03-06.txt.gz",
        "sha512:bb162b68fbe94dde005246ba893ba7a43f3eb1f4930339ff137311fd18e05f52"
        "a0c1a0c8c15708da4ccee88762fd5327a51a6a9301179300cf9a792739414ae0",
        4_783_200,
    ),
    _at(
        _LINCS,
        "GSE70138_Broad_LINCS_gene_info_2017-03-06.txt.gz",
        "sha512:b2df105ebf7a69799b23130d03b7da769bfd6ab83fd69cbb419c91c78ae069ae"
        "3e5d474e09d36e3ac4271f3b7fc56b24caaf1ac5ece9554ea7738b15535dfefd",
        216_692,
    ),
)

SOURCES: dict[str, Source] = {
    "papalexi2021": Source(
        (
            _at(
                f"{_GITHUB}/Katsevich-Lab/sceptredata/ec722d5df90dfd34ace6cc9a5745ab6a5c2a6731/data",
                "lowmoi_example_data.rda",
                "sha256:e3f8ad09bb4b1d0deeeec2850a2d96f8f5062fef31a9ab1cc080e60560421b6a",
                1_358_267,
            ),
            _at(
                f"{_GITHUB}/Katsevich-Lab/sceptre/8da86f3304f3656a18d1ed1746465cd5745249de/data",
                "covariate_data_frame_lowmoi.rda",
                "sha256:5c1f7f5b4ef74150f1c13f42bbbdd1dc7dac981f55ee7c25f16bbbe1eaa7a88f",
                291_016,
            ),
        ),
        "counts",
    ),
    "rohban2017": Source(
        (
            _at(
                f"{_GITHUB}/carpenterlab/2017_rohban_elife"
                "/ceea8aa83d2c82013f9fde0f3711822b39c1bd00/input/TA-OE-L1000-B1",
                "TA.OE005_U2OS_72H_ZSPCQNORM_n1092x978.rds",
                "sha256:0316efce1efe2812da242b5c74a3336d264e2d778ed48876ebb6d3420d847217",
                3_409_513,
            ),
        ),
        "scores",
    ),
    "zhao2021": Source(
        (
            _at(
                f"{_GITHUB}/const-ae/lemur/0e62bc1287b17deec678f7db435ec09098a475f2/data",
                "glioblastoma_example_data.rda",
                "sha256:4e56d9cff16fb6750dd0054a0f7f05a7429c612906dc610c8dd44cb3e60de37e",
                2_701_955,
            ),
        ),
        "counts",
    ),
    "rodriguez2021": Source(
        (
            _at(
                _DRIAD,
                "DGE2-counts.csv.gz",
                "sha256:097b2defff875fab204e3872485df5b0d6ea690b6791b982f963c0237c477000",
                3_642_391,
            ),
            _at(
                _DRIAD,
                "DGE2-meta.csv",
                "sha256:259d48bd7cacada55a185750c753d65da8e8976518fe8246819204d2f1a730af",
                6_645,
            ),
        ),
        "bulk",
        reads={"path": "DGE2-counts.csv.gz", "labels": "DGE2-meta.csv"},
    ),
    "hart2017": Source(
        (
            _at(
                f"{_GITHUB}/hart-lab/bagel/53388adbb4fb0931e5c9dda135502be19e4555f0",
                "reads_hap1.txt",
                "sha256:7638bc6237cf8a3e2302fcd969d014b041819669b37f2f87bc1f7cfbc45ca8a7",
                3_649_737,
            ),
        ),
        "guides",
        reads={"path": "reads_hap1.txt"},
    ),
    "ljosa2013": Source(
        (
            _at(
                _BBBC021,
                "ljosa_jbiomolscreen_2013_per_well_mean.csv.gz",
                "sha256:f723a6f78bf66ce7713226c890eb499a2687f22bc095968d5043f6a40e7847ee",
                2_863_850,
            ),
            _at(
                _BBBC021,
                "BBBC021_v1_image.csv.gz",
                "sha256:28df679a0979aa98b9369473d9c8248de2524d64f8ed5fabfd4a8540bcaef034",
                1_115_198,
            ),
        ),
        "profiles",
        reads={
            "path": "ljosa_jbiomolscreen_2013_per_well_mean.csv.gz",
            "labels": "BBBC021_v1_image.csv.gz",
        },
    ),
    "shuster2022": Source(
        (
            _at(
                f"{_GITHUB}/ZijunGao"
                "/A-constructive-approach-to-selective-risk-control-in-compound-decision-problems"
                "/cf32a0f6691d75eec33b3b056ea318d2b042f3fa",
                "protein.rds",
                "sha256:67ce368b2605ad58aff61d84fa307adfe058ea664204a22dc41c9b6196feec73",
                63_063,
            ),
        ),
        "negative_controls",
    ),
    "l1000": Source(
        (
            _at(
                _LINCS,
                "GSE70138_Broad_LINCS_Level4_ZSPCINF_mlr12k_n345976x12328_2017-03-06.gctx.gz",
                "sha512:7a80c5b14ebc475aee23275b0a62e867785423f3f1ee41f5b505d77da6b9d22b"
                "6bc2a52e1a86fda70845a59a958f8f4fdcbb6c64a860ba33fb09d1e75adccf3f",
                14_014_337_664,
            ),
            *_LINCS_TABLES,
        ),
        "scores",
        memory_mb=3000,
        minutes=30,
    ),
    "l1000_bayesian": Source(
        (
            RemoteFile(
                _BAYESIAN,
                (
                    f"{_ZENODO}/5559183/files/{_BAYESIAN}/content",
                    f"http://callisto.astro.columbia.edu/files/L1000/{_BAYESIAN}",
                ),
            ),
            *_LINCS_TABLES,
        ),
        "scores",
        memory_mb=3000,
        minutes=15,
    ),
    "sciplex3": Source(
        (
            _at(
                _SCIPLEX,
                "GSM4150378_sciPlex3_A549_MCF7_K562_screen_UMI.count.matrix.gz",
                "sha256:7d632716aa6ed0fc1780996003d0abc440ff78340609bceaaa4c8ade9345d00a",
                3_096_224_606,
            ),
            _at(
                _SCIPLEX,
                "GSM4150378_sciPlex3_A549_MCF7_K562_screen_gene.annotations.txt.gz",
                "sha256:fbe43028cfb75dc5ebf383cbbbb100da6b51e7be8e2e74f6354f7c59b9fda7c2",
                806_168,
            ),
            _at(
                _SCIPLEX,
                "GSM4150378_sciPlex3_pData.txt.gz",
                "sha256:860ba5c21846e2cfe97c39c805895982ef9db4b108cdf8b841a4a91be65024c2",
                84_673_357,
            ),
        ),
        "counts",
        memory_mb=2500,
        minutes=20,
    ),
    "shifrut2018": Source(
        (_at(f"{_GEO}/series/GSE119nnn/GSE119450/suppl", "GSE119450_RAW.tar", None, None),),
        "counts",
        memory_mb=4000,
        minutes=20,
    ),
    "schmidt2022": Source(
        (
            RemoteFile(
                "CRISPRa-Perturb-seq.zip",
                (f"{_ZENODO}/5784651/files/CRISPRa-Perturb-seq.zip/content",),
                "md5:7e8b8f2c12360272a52dd176801093e4",
                3_055_676_205,
            ),
        ),
        "counts",
        memory_mb=4000,
        minutes=30,
    ),
}
