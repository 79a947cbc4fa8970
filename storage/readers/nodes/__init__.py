"""The node table: ids, labels, splits and features."""

SPLITS = ("train", "val", "test")
