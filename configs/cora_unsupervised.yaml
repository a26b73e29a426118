# Clustering: edges are the positive pairs, random pairs the negative ones, and k-means follows.
# The run sees no label, so its schedule is fixed. docs/results.md says how the settings were chosen.
task: cluster
clusters: 7
conv: none
layers: 1
hidden: 512
hops: 8
hidden_edges: 0.5
input_dropout: 0.2
temperature: 0.1
margin: 0.5
weight_decay: 0.0001
lr: 0.001
epochs: 100
