"""Shards in worker processes on this machine, writing into one shared block."""
