"""The built-in stages, one package each. None imports another."""
