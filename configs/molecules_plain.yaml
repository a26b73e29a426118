# The textbook toxicity network: one-hot elements, sums over neighbours, mean pooling and a linear head.
molecules: molecules/tox21.csv
target: [NR-AR, NR-AR-LBD, NR-AhR, NR-Aromatase, NR-ER, NR-ER-LBD, NR-PPAR-gamma, SR-ARE, SR-ATAD5, SR-HSE, SR-MMP, SR-p53]
split: scaffold
features: elements
conv: sum
layers: 3
hidden: 64
pooling: mean
head: linear
dropout: 0
lr: 0.003
epochs: 40
