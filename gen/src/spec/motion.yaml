# A photosensor array with memory watches a moving object, and a small network names its direction.
# `systole schema` describes every key. Paths are relative to this file.

input: {height: 28, width: 28, channels: 1}

# The optoelectronic front end. Remove this section if your data needs no sensor model.
sensor:
  kernel: sobel_x       # applied as photocurrents, before the ADC; or a matrix, `trained` or `none`

data:
  motion: {train: 8000, test: 2000}
  # Your own frames, in place of `motion`: .npz, .npy, IDX, CSV, or a folder of images or clips for each class.
  # train: train.npz
  # test: test.npz      # without it, a fifth of `train` is held out

# Also: depthwise_conv, residual, average_pool, global_average_pool, batch_norm, dropout.
layers:
  - conv: {filters: 8, kernel: 3, padding: same, activation: relu}
  - conv: {filters: 8, kernel: 3, padding: same, activation: relu}
  - max_pool: {size: 2}
  - conv: {filters: 16, kernel: 3, padding: same, activation: relu}
  - conv: {filters: 16, kernel: 3, padding: same, activation: relu}
  - max_pool: {size: 2}
  - dense: {units: 8}   # one unit for each class

training: {epochs: 30, batch_size: 86, learning_rate: 0.001, seed: 0}

precision: {weights: 8, activations: 8}

hardware:
  multipliers: 64
  # target: ecp5-25k    # in place of `multipliers`: the fastest design that fits this chip
  # fps: 1000           # or the smallest design that reaches this rate
