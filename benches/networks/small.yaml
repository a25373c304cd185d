# A reference network of 1,191,680 multiply-accumulates a frame.
name: small
input: {height: 28, width: 28, channels: 1}
data:
  motion: {train: 8000, test: 2000}
layers:
  - conv: {filters: 8, kernel: 3, padding: same, activation: relu}
  - conv: {filters: 8, kernel: 3, padding: same, activation: relu}
  - max_pool: {size: 2}
  - conv: {filters: 16, kernel: 3, padding: same, activation: relu}
  - conv: {filters: 16, kernel: 3, padding: same, activation: relu}
  - max_pool: {size: 2}
  - dense: {units: 8}
precision: {weights: 8, activations: 8}
hardware: {multipliers: 28}
