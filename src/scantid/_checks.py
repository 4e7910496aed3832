"""The evidence that a result carries, and the verdict and the warning that follow from it."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from scantid._errors import warn


@dataclass(frozen=True)
class Check:
    """One test of a result against the record that it came from.

    Attributes
    ----------
    name : str
    passed : bool
    message : str
        The finding and its size, and a remedy if the check failed.
    """

    name: str
    passed: bool
    message: str


def judge(name: str, passed: object, finding: str, remedy: str) -> Check:
    """A check whose message ends with the `remedy` only if it failed."""
    return Check(name, bool(passed), finding if passed else f"{finding} {remedy}")


def all_pass(checks: Iterable[Check]) -> bool:
    """Whether no check fails. Those after a failure are not run."""
    return all(check.passed for check in checks)


def verdict(subject: str, checks: Iterable[Check], advice: str = "") -> dict[str, Check]:
    """The checks by name, after one warning that holds every failure."""
    by_name = {check.name: check for check in checks}
    if failures := [check.message for check in by_name.values() if not check.passed]:
        warn(" ".join([f"{subject} not trusted.", *failures, advice]).strip())
    return by_name


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Checked:
    """A result with its `checks`. It is `trusted` if they all passed; with none, that is None."""

    checks: dict[str, Check]
    trusted: bool | None = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "trusted", all_pass(self.checks.values()) if self.checks else None)

    def _inherited(self, name: str) -> Check:
        """The verdict, as one check of a result that builds on this one."""
        return Check(
            name, bool(self.trusted), f"The {name} was {'' if self.trusted else 'not '}trusted."
        )

    def _verdict_lines(self) -> list[str]:
        """For a summary: the verdict, then each failure, then the names of the rest."""
        if not (checks := self.checks.values()):
            return [f"{'trusted':<21}not checked"]
        lines = [f"{'trusted':<21}{'yes' if self.trusted else 'NO'}"]
        failed = [each for each in checks if not each.passed]
        lines += [f"{'failed: ' + each.name:<21}{each.message}" for each in failed]
        passed = ", ".join(each.name for each in checks if each.passed)
        return lines + [f"{'passed':<21}{passed}"] * bool(passed)
