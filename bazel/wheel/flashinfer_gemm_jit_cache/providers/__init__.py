"""Each provider wheel installs one package here."""
