# The network of cora.yaml, whose layer compare_aggregations.py varies. It was set for the Kipf layer.
layers: 2
hidden: 64
head: none
input_dropout: 0.5
dropout: 0.7
weight_decay: 0.0002
lr: 0.01
epochs: 200
