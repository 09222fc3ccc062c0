"""Hooks into other libraries. Nothing here is imported until a user or that library asks for it."""
