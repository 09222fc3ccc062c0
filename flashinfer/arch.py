"""The model of GPU architectures. A wheel holds `cuda_rules/arch` itself in this file's place."""

from cuda_rules.arch import *  # noqa: F403
