"""Reads built shared libraries and wheels, and says what is wrong with them."""
