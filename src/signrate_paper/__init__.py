"""An application of signrate: published data sets, and the figures of Loper et al. (2022)."""
