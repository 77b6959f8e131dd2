"""What runs inside an engine's own process.

A peer's environment has no Affineur, and imports this package under the name `engines`. So imports within it are
relative, and only the engines that run in its own environment (`ours`, `runtime`) import Affineur.
"""
