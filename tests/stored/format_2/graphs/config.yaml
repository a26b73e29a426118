molecules: ../format_1_readings/molecules.csv
features: rich
split: random
target:
- y
ignore: []
directed: false
seeds: 1
plots: false
seed: 0
conv: node-edge
hidden: 4
epochs: 20
device: cpu
