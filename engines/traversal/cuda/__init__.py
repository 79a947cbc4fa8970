"""PageRank, breadth-first search and betweenness on a CUDA device."""
