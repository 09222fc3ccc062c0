"""Stands in for skylib's `shell.quote`."""

shell = struct(quote = lambda text: "'%s'" % text.replace("'", "'\\''"))
