"""What every part of Wildsign shares: the score, the bundle, photo sets, messages and the MQTT link."""

import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from wildsign.agreement import agreement_score

__all__ = ["agreement_score"]

# Unless told before they are imported, these libraries report to their makers, over a link that is paid by the byte.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `wildsign --help` does not wait for NumPy.
    if name == "agreement_score":
        from wildsign.agreement import agreement_score

        return agreement_score
    raise AttributeError(name)
