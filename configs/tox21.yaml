# Twelve toxicity assays, with many labels missing.
molecules: molecules/tox21.csv
target: [NR-AR, NR-AR-LBD, NR-AhR, NR-Aromatase, NR-ER, NR-ER-LBD, NR-PPAR-gamma, SR-ARE, SR-ATAD5, SR-HSE, SR-MMP, SR-p53]
split: scaffold
conv: self-weight
mlp: true
stem: true
skip: true
pooling: all
head: mlp
anneal: true
layers: 3
hidden: 128
norm: batch
input_dropout: 0.2
dropout: 0.1
lr: 0.003
batch_size: 128
epochs: 40
