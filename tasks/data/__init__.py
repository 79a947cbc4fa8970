"""What stages share: the stored graph, labels, features, part files and a model's recipe."""
