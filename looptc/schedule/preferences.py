"""The choices of either automatic scheduler."""

from typing import TypeAlias

from looptc.schedule.cpu.preferences import Preferences
from looptc.schedule.gpu.preferences import GpuPreferences

AnyPreferences: TypeAlias = Preferences | GpuPreferences
