"""What ``marlvec.sb3`` offers beside the vector env. It all needs Stable-Baselines3."""
