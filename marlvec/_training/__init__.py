"""What surrounds training: evaluation, SB3's callbacks, and training every side at once."""
