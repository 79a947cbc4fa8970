"""Graph readers, the Parquet store and run records."""
