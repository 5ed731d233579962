"""What every part of Wildsign shares: the score, the bundle, photo sets, messages and the MQTT link."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from wildsign.agreement import agreement_score

__all__ = ["agreement_score"]


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `wildsign --help` does not wait for NumPy.
    if name == "agreement_score":
        from wildsign.agreement import agreement_score

        return agreement_score
    raise AttributeError(name)
