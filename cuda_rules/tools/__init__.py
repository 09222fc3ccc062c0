"""The programs behind the compile actions."""
