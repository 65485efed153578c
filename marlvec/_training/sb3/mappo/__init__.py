"""PPO with a central critic, which also knows of absent agents and of action masks."""
