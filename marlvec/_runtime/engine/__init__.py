"""Drives the shards for the interfaces: seeds, the order of calls and lost workers."""
