"""What a job asks of Slurm: one component, or two if its ps need other resources than the rest."""

import dataclasses
import math
import re
from fractions import Fraction

from shoal.launch._backends.settings import Slurm
from shoal.launch._plan import Plan, role_and_index

# As Kubernetes spells them, since the flags are the same.
_UNITS: dict[str, int] = {
    **{unit: 1000**power for power, unit in enumerate(("k", "M", "G", "T"), 1)},
    **{unit: 1024**power for power, unit in enumerate(("Ki", "Mi", "Gi", "Ti"), 1)},
}
_SETS_CPUS = r"-c\s*\d*|--cpus-per-task([= ].*)?"
_SETS_MEMORY = r"--mem(-per-cpu|-per-gpu)?([= ].*)?"


@dataclasses.dataclass(frozen=True)
class Component:
    tasks: list[str]  # In the order of their ranks.
    flags: list[str]  # For sbatch.


def _cpus(text: str) -> int:
    if not re.fullmatch("0*[1-9][0-9]*", text):
        raise ValueError(f"Slurm gives a task a whole number of CPUs from 1, not {text!r}")
    return int(text)


def _bytes(text: str) -> Fraction:
    found = re.fullmatch(r"([0-9]+(?:\.[0-9]+)?)([A-Za-z]+)", text)
    if not found or found[2] not in _UNITS or not Fraction(found[1]):
        raise ValueError(f"{text!r} is not an amount of memory, such as 500Mi or 8Gi")
    return Fraction(found[1]) * _UNITS[found[2]]


def _flags(settings: Slurm, is_ps: bool) -> list[str]:
    cpu, memory, passed = settings.cpu, settings.memory, list(settings.sbatch)
    if is_ps:
        cpu = cpu if settings.ps_cpu is None else settings.ps_cpu
        memory = memory if settings.ps_memory is None else settings.ps_memory
        passed += settings.ps_sbatch
    own, taken = [], []
    if cpu is not None or memory is not None:
        cpus = 1 if cpu is None else _cpus(cpu)
        own, taken = [f"--cpus-per-task={cpus}"], [_SETS_CPUS]
        if memory is not None:  # Slurm has no flag for a task's memory.
            own.append(f"--mem-per-cpu={math.ceil(_bytes(memory) / cpus / _UNITS['Mi'])}M")
            taken.append(_SETS_MEMORY)
    for flag in passed:
        if any(re.fullmatch(pattern, flag) for pattern in taken):
            raise ValueError(
                f"sbatch's {flag!r} clashes with the {' '.join(own)} that the tasks ask for: "
                "give their resources with --cpu and --memory alone"
            )
    return [*passed, *own]


def check(settings: Slurm) -> None:
    """Raises ValueError for resources that Slurm cannot be asked for."""
    for is_ps in (False, True):
        _flags(settings, is_ps)


def components(settings: Slurm, plan: Plan) -> list[Component]:
    """The batch script runs in the first."""
    ps = [task for task in plan.tasks() if role_and_index(task)[0] == "ps"]
    common, of_ps = _flags(settings, is_ps=False), _flags(settings, is_ps=True)
    if not ps or of_ps == common:
        return [Component(plan.tasks(), common)]
    others = [task for task in plan.tasks() if task not in ps]
    return [Component(others, common), Component(ps, of_ps)]


def joined(parts: list[list[str]]) -> list[str]:
    """The words for each component, as sbatch and srun take them on one command line."""
    return [word for part in parts for word in (":", *part)][1:]
