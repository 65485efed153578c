"""Finding the attributes of a game that its pickled copies lack, as happens under `EzPickle`."""
