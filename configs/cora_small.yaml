# A popular tutorial network: two Kipf layers of width 16 and a linear head, with no early stopping.
conv: kipf
layers: 2
hidden: 16
head: linear
dropout: 0.5
weight_decay: [0.0005, 0, 0.0005]
lr: 0.01
epochs: 200
select: last
