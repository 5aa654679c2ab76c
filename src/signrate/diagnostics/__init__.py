"""What went wrong in a screen, if anything did."""
