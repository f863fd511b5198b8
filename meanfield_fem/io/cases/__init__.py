"""Case files: TOML for `forward`, `simulate` and `learn`, and the formulas in it."""
