"""What the scores allow one to conclude, as tables: of a screen, or of a table with controls."""
