"""Running the shards: the engine, the backends that reach them, and the recipe that starts both."""
