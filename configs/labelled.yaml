# Every stage, on a graph with labels and features.
store: .graphmill
output: results
cluster: {device: auto, workers: 2}
load: {graph: edges.parquet, nodes: nodes.parquet}
mine: {patterns: [triangle, diamond], per_vertex: true}
traverse: {algorithms: [pagerank, components, cores]}
partition: {parts: 4, method: metis}
approximate: {approximation: ghost}
train: {model: gcn, epochs: 200}
allreduce: {ports: 4, aggregators: 2, aggregator_ports: 4}
