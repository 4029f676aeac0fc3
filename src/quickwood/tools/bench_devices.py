"""A CPU, a GPU and an FPGA side by side, by rate, power and price, as the compact-forest paper has them."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

from quickwood.errors import Message, OptionError, Placeholder, QuickwoodError, option
from quickwood.model import Model, Settings
from quickwood.model.variants import with_settings
from quickwood.system.reports import Part, Table

DEVICES = ("cpu", "gpu", "fpga")
USUAL_ARCHITECTURE, USUAL_CLOCK_MHZ = "unrolled", 200
# A comparison takes none of a design's options but its architecture.
WHEN_BUILDING = Placeholder(" (in fpga.build)", " (in quickwood export)")


@dataclass(frozen=True)
class Figure:
    """A number, as `value`, and its `basis`: whether it was "measured", "estimated" or "given"."""

    value: float
    basis: str

    def __str__(self) -> str:
        return f"{self.value:{',.0f' if self.value >= 100 else '.3g'}} ({self.basis})"


@dataclass(frozen=True, kw_only=True)
class DeviceRate:
    """One device's figures, each a `Figure` or None.

    Attributes:
        device: Which device it is.
        rows_a_second: Its rate. None if it could not run the model.
        watts: Its power, as given.
        dollars: Its price, as given.
        per_watt: The rate over the power.
        per_dollar: The rate over the price.
        note: How the rate was found, or why there is none.
    """

    device: str
    rows_a_second: Figure | None = None
    watts: Figure | None = None
    dollars: Figure | None = None
    per_watt: Figure | None = None
    per_dollar: Figure | None = None
    note: str


@dataclass(frozen=True)
class DeviceComparison:
    gpu: str
    watts: Mapping[str, float]
    dollars: Mapping[str, float]
    architecture: str
    clock_mhz: float

    @classmethod
    def of(
        cls,
        gpu: str,
        watts: Mapping[str, float] | None,
        dollars: Mapping[str, float] | None,
        architecture: str | None,
        clock_mhz: Any,
    ) -> Self:
        """Fill in the defaults, and refuse now what would otherwise fail after the timing."""
        from quickwood.fpga.design import HARDWARE

        architecture = USUAL_ARCHITECTURE if architecture is None else architecture
        clock_mhz = USUAL_CLOCK_MHZ if clock_mhz is None else clock_mhz
        if architecture not in HARDWARE:
            raise OptionError(
                option("architecture") + f" must be one of {', '.join(HARDWARE)}, not {architecture!r}"
            )
        if not (isinstance(clock_mhz, Real) and 0 < float(clock_mhz) < 1e6):
            raise OptionError(
                option("clock_mhz") + f" must be a positive number of megahertz, not {clock_mhz}"
            )
        return cls(
            gpu,
            _checked_costs("watts", watts),
            _checked_costs("dollars", dollars),
            architecture,
            float(clock_mhz),
        )

    def run(self, model: Model, rate_of: Callable[[Model], float]) -> list[DeviceRate]:
        def on_gpu() -> tuple[Figure, str]:
            rate = rate_of(with_settings(model, Settings(device=self.gpu)))
            return Figure(rate, "measured"), f"{self.gpu}, transfers included"

        cpu = plan.heading.removeprefix("CPU: ") if (plan := model.backend.cpu_plan) else ""
        rates = [self._with_costs("cpu", Figure(rate_of(model), "measured"), cpu)]
        for device, find_rate in (("gpu", on_gpu), ("fpga", lambda: self._estimate_fpga(model))):
            try:
                rates.append(self._with_costs(device, *find_rate()))
            except QuickwoodError as error:
                elsewhere = "" if error.option in (None, "device", "architecture") else WHEN_BUILDING
                rates.append(DeviceRate(device=device, note=Message("not run: ", error.message, elsewhere)))
        return rates

    def _with_costs(self, device: str, rate: Figure, note: str) -> DeviceRate:
        watts, dollars = self.watts.get(device), self.dollars.get(device)
        return DeviceRate(
            device=device,
            rows_a_second=rate,
            watts=Figure(watts, "given") if watts else None,
            dollars=Figure(dollars, "given") if dollars else None,
            per_watt=Figure(rate.value / watts, "estimated") if watts else None,
            per_dollar=Figure(rate.value / dollars, "estimated") if dollars else None,
            note=note,
        )

    def _estimate_fpga(self, model: Model) -> tuple[Figure, str]:
        from quickwood import fpga

        report = fpga.build(model, None, self.architecture).report
        rate = self.clock_mhz * 1e6 / report["cycles_a_row"]
        pace = "a row a clock" if report["cycles_a_row"] == 1 else f"{report['cycles_a_row']:,} clocks a row"
        feed = f"if it fits the part and is fed {rate * 4 * report['n_columns'] / 1e9:.2g} GB/s"
        return Figure(
            rate, "estimated"
        ), f"{self.architecture}, {pace} at an assumed {self.clock_mhz:g} MHz, {feed}"


def _checked_costs(name: str, costs: object) -> dict[str, float]:
    if not isinstance(costs, Mapping | None):
        raise OptionError(option(name) + f" must be a dict such as {{'gpu': 350}}, not {costs!r}")
    for device, cost in (costs or {}).items():
        if device not in DEVICES or not (isinstance(cost, Real) and 1e-9 < float(cost) < math.inf):
            raise OptionError(
                option(name) + f" takes cpu, gpu or fpga and a positive number, not {device}={cost}"
            )
    return {device: float(cost) for device, cost in (costs or {}).items()}


def device_parts(rates: Sequence[DeviceRate]) -> Iterator[Part]:
    header = "", "rows a second", "watts", "rate a watt", "dollars", "rate a dollar"
    rows = [
        [
            it.device.upper(),
            *(cell or "-" for cell in (it.rows_a_second, it.watts, it.per_watt, it.dollars, it.per_dollar)),
        ]
        for it in rates
    ]
    yield Table(header, rows, numeric=range(1, 6))
    yield ""
    yield from (Message(f"{it.device.upper()}: ", it.note) for it in rates)
