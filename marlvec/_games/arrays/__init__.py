"""Games that step all their copies at once: the contract, and the shard that plays them."""
