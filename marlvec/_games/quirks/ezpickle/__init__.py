"""A game's settings: its attributes, and which of them its copies lack."""
