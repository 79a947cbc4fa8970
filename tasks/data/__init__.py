"""What stages share: the stored graph, labels, features, part files and a model's recipe."""

# The tables in which approximate writes a file for each part. See `part_files`.
PART_TABLES = ("rows", "extra", "operator", "sources")
MODEL_FILE = "model.safetensors"
