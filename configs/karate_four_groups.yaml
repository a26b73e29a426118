# The textbook exercise: one Kipf layer of width 3 and a linear head, trained on all 34 labels.
# Nothing is held out, so its score is a training accuracy.
four_groups: true
conv: kipf
layers: 1
hidden: 3
head: linear
dropout: 0
lr: 0.02
epochs: 70
