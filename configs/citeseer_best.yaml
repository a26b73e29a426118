# The recipe of cora_best.yaml with less noise, a shorter reach and a stronger consistency loss.
dataset: CiteSeer
conv: none
layers: 1
hidden: 32
hops: 4
teleport: 0.2
input_dropout: 0.2
node_dropout: 0.3
dropout: 0.2
consistency: 3
consistency_ramp: 400
temperature: 0.3
weight_decay: 0.001
lr: 0.02
anneal: true
epochs: 1200
validate_every: 3
