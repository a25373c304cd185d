# Doubles a grey image. It repeats each pixel, and learns the correction to that.
input: {height: 32, width: 32}
layers:
  - residual:
      layers:
        - conv: {filters: 32, kernel: 5, padding: same, activation: relu}
        - conv: {filters: 16, kernel: 3, padding: same, activation: relu}
        - conv: {filters: 4, kernel: 3, padding: same}
        - depth_to_space
      shortcut:
        - upsample
training: {loss: mean_squared_error, epochs: 30, batch_size: 32, learning_rate: 0.002, optimiser: adam}
