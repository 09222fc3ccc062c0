"""The version of the package and of every wheel. Python reads this file too."""

VERSION = "0.2.0"
