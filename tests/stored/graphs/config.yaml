molecules: molecules.csv
features: rich
split: random
target:
- mass
ignore: []
directed: false
seeds: 1
plots: false
seed: 0
conv: node-edge
layers: 2
hidden: 4
epochs: 20
device: cpu
