edges: ../edges.csv
nodes: ../nodes.csv
target:
- size
time_column: joined
ignore: []
directed: false
seeds: 1
plots: false
conv: kipf
hidden: 4
epochs: 3
seed: 0
loader: full
