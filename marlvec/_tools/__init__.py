"""``check`` and ``bench``. They use the library as a user would, and nothing in it imports them."""
