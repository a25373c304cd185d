name: device
input: {height: 16, width: 16}

sensor:
  # From `systole fit pulse.csv`.
  rise_ms: 6
  decay_ms: 45
  photocurrent_na: 8
  dark_current_na: 0.3
  # From other measurements, or assumed.
  levels: levels.csv
  read_noise_na: 0.2
  kernel: sobel

# A folder for each class, with a clip in each file. A fifth of the clips are held out.
data: {train: clips}

layers:
  - conv: {filters: 8, kernel: 3, padding: same, activation: relu}
  - max_pool: {size: 2}
  - conv: {filters: 16, kernel: 3, padding: same, activation: relu}
  - global_max_pool: {}
  - dense: {units: 4}

# There are few clips, so training moves each by up to two pixels.
training: {epochs: 60, batch_size: 16, learning_rate: 0.005, shift: 2, validation: 0, patience: 15}
hardware: {multipliers: 16}
