"""The functions that users call to make a vector env, under our names and SuperSuit's."""
