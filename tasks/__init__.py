"""The stages, and the cluster that they run on."""
