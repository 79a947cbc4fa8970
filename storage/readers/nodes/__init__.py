"""The node table: ids, labels, splits and features."""
