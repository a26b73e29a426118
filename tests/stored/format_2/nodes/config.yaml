edges: ../edges.csv
nodes: ../nodes.csv
target:
- group
ignore: []
directed: false
seeds: 1
plots: false
seed: 0
hidden: 4
epochs: 20
device: cpu
loader: full
