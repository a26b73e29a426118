# Link prediction: one linear map, vectors of equal length, then the mean of three hops.
# The edges that a step predicts are hidden from that step's hops.
task: links
conv: none
layers: 1
hidden: 512
hops: 3
unit_length: 5
hidden_edges: 0.15
input_dropout: 0.2
node_dropout: 0.2
lr: 0.005
epochs: 150
validate_every: 5
