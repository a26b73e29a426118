# One linear map, the mean of six weight-free Kipf hops, heavy noise, and a consistency loss on every node.
conv: none
layers: 1
hidden: 32
hops: 6
input_dropout: 0.7
node_dropout: 0.5
dropout: 0.7
consistency: 1.5
consistency_ramp: 500
temperature: 0.5
weight_decay: 0.0005
lr: 0.04
anneal: true
epochs: 1500
validate_every: 3
