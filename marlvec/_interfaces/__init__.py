"""The classes that users hold. Each puts the engine's rows into the shape of one API."""
