# A two-layer Kipf network, set on validation accuracy.
conv: kipf
layers: 2
hidden: 64
head: none
input_dropout: 0.5
dropout: 0.7
weight_decay: 0.0002
lr: 0.01
epochs: 200
pair_weight: 0.3  # used with --pair-loss
