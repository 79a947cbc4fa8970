"""Readers of graph files. `listing` finds the files, and `formats.detect` opens them."""
