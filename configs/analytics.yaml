# Counts and centralities only, for a graph without labels.
load: {graph: edges.txt.gz}
mine: {patterns: [triangle, 4-clique], motifs: 4}
traverse: {algorithms: [pagerank, betweenness, cores], samples: 64}
partition: {enabled: false}
