"""Drives the shards for the interfaces: seeds, the order of calls, opponents and lost workers."""
