edges: ../edges.csv
nodes: ../nodes.csv
target: []
ignore: []
directed: false
seeds: 1
plots: false
seed: 0
