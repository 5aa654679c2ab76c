"""The stored result of a screen, its file, and the files of earlier releases."""
