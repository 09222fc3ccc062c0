"""This repository's own build: bootstrap, pins, toolchains and wheels."""
