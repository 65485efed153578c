"""One adapter for each kind of environment. A copy plays its game into a window of the batch."""
