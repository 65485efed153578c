"""The multi-agent particle environments as array games. `marlvec.mpe` is their public face."""
