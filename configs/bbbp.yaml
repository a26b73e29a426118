# Whether a molecule crosses the blood-brain barrier.
molecules: molecules/BBBP.csv
target: [p_np]
split: scaffold
conv: node-edge
stem: true
skip: true
pooling: all
head: mlp
anneal: true
layers: 3
hidden: 64
norm: layer
dropout: 0
lr: 0.001
batch_size: 64
epochs: 20
