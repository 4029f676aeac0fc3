"""How a model runs. No setting changes a result."""

import re
from dataclasses import dataclass, field, replace
from numbers import Integral

from quickwood.cpu import Bolt
from quickwood.cpu.planner import check_engine
from quickwood.cuda.plan import LaunchSettings
from quickwood.errors import OptionError, option


@dataclass(frozen=True, kw_only=True)
class Settings:
    """What a model was compiled with."""

    engine: str | Bolt = "auto"
    device: str = "cpu"
    threads: int | None = None
    launch: LaunchSettings = field(default_factory=LaunchSettings)  # For a GPU.

    def __post_init__(self) -> None:
        check_device(self.device)
        if self.device != "cpu" and self.engine != "auto":
            advice = " is for the CPU; leave it out with " + option("device", self.device)
            raise OptionError(option("engine", self.engine) + advice)
        check_engine(self.engine)
        if self.threads is not None:
            object.__setattr__(self, "threads", positive_whole("threads", self.threads))


@dataclass(frozen=True, kw_only=True)
class Changes:
    """Settings that take the place of a model's own. None leaves one as it is."""

    engine: str | Bolt | None = None
    threads: int | None = None
    launch: LaunchSettings | None = None

    def __bool__(self) -> bool:
        return self != Changes()

    def applied_to(self, settings: Settings) -> Settings:
        return replace(
            settings,
            engine=self.engine or settings.engine,
            threads=self.threads or settings.threads,
            launch=self.launch or settings.launch,
        )


@dataclass(frozen=True)
class Tuning:
    """What the tuner found, and the hardware for which it holds."""

    hardware: str
    changes: Changes


def check_device(device: object) -> None:
    if not isinstance(device, str) or not re.fullmatch(r"cpu|cuda(:[0-9]{1,4})?", device):
        raise OptionError(option("device") + f" must be 'cpu', 'cuda' or 'cuda:N', not {device!r}")


def positive_whole(name: str, value: object) -> int:
    """Return an option's value as an int, or refuse it."""
    if not isinstance(value, Integral) or int(value) < 1:
        raise OptionError(option(name) + f" must be a positive whole number, not {value!r}")
    return int(value)
