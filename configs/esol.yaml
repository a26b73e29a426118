# Solubility in water, a number.
molecules: molecules/delaney-processed.csv
target: [measured log solubility in mols per litre]
split: scaffold
conv: node-edge
stem: true
skip: true
pooling: all
head: mlp
anneal: true
update: simultaneous
layers: 2
hidden: 64
norm: layer
input_dropout: 0.2
dropout: 0
lr: 0.003
batch_size: 64
epochs: 150
