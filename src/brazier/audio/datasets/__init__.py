"""Data sets of sound."""

from brazier.audio.datasets._speech_commands import SPEECHCOMMANDS

__all__ = ["SPEECHCOMMANDS"]
