edges: edges.csv
nodes: nodes.csv
target:
- y
ignore: []
directed: false
seeds: 1
plots: false
seed: 0
conv: kipf
hidden: 4
epochs: 20
device: cpu
loader: full
