"""From a screen to z-scores and validation signs, tile by tile."""
