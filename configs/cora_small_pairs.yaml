# cora_small.yaml with that tutorial's loss: 10 × NLL plus the per-coordinate pair terms.
conv: kipf
layers: 2
hidden: 16
head: linear
dropout: 0.5
weight_decay: [0.0005, 0, 0.0005]
lr: 0.01
epochs: 200
select: last
pair_loss: true
pair_form: coordinate
pair_weight: 1
label_weight: 10
