# Two labels, the two real clubs. There is no validation set, so the schedule is fixed:
# the usual two-layer Kipf network for citation graphs, with its settings unchanged.
conv: kipf
layers: 2
hidden: 16
head: none
dropout: 0.5
weight_decay: 0.0005
lr: 0.01
epochs: 200
