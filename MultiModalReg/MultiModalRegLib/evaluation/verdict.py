"""How far to trust a result, in plain words."""

from enum import StrEnum


class Verdict(StrEnum):
    """How far to trust a result. Equals its plain string."""

    GOOD = "good"
    CHECK = "check"
    FAILED = "failed"

    def __repr__(self) -> str:
        return repr(self.value)


Finding = tuple[Verdict, str]


def judge(findings: list[Finding]) -> tuple[Verdict, list[str]]:
    """The gravest verdict among the findings, and their sentences from the gravest on."""
    ordered = sorted(findings, key=lambda finding: -list(Verdict).index(finding[0]))
    return ordered[0][0], [sentence for _, sentence in ordered]
