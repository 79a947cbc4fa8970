# graphmill run minimal.yaml
# Paths start at this file. Every other setting takes its default.
load:
  graph: edges.csv
