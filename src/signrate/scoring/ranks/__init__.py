"""The Mann-Whitney rank test of many groups of cells against their controls."""

from signrate.scoring.ranks.rank_sums import Stratum, rank_scores

__all__ = ["Stratum", "rank_scores"]
