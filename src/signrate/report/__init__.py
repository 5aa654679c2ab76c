"""The page that a biologist reads."""
