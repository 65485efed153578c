"""TorchRL's ``EnvBase``."""
