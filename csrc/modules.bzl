"""The modules that the wheels hold."""

MODULES = [
]
