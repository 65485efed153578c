"""The classes that stand in for SuperSuit's."""
