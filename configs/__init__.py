"""Settings, declared once: YAML, flags and the run form all follow from these models."""
