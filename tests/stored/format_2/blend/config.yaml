edges: ../edges.csv
nodes: ../nodes.csv
target:
- group
ignore: []
directed: false
seeds: 1
plots: false
hidden: 4
epochs: 3
seed: 0
loader: full
