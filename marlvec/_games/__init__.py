"""A shard: the copies that one process steps, and the commands that it obeys."""
