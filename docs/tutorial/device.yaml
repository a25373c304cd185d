name: device
input: {height: 20, width: 20}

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

data:
  # With `duration_ms` set, a sweep of the decay time keeps the object's speed.
  motion: {train: 3000, test: 800, duration_ms: 200}

layers:
  - conv: {filters: 8, kernel: 3, padding: same, activation: relu}
  - max_pool: {size: 2}
  - conv: {filters: 16, kernel: 3, padding: same, activation: relu}
  - max_pool: {size: 2}
  - dense: {units: 8}

training: {epochs: 10, batch_size: 32, learning_rate: 0.003}
hardware: {multipliers: 16}
