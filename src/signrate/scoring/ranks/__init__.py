"""The Mann-Whitney rank test of many groups of cells against their controls."""

from signrate.scoring.ranks.rank_sums import Stratum, rank_scores
from signrate.scoring.ranks.runs import Runs, read_runs

__all__ = ["Runs", "Stratum", "rank_scores", "read_runs"]
