"""What the hook does once nova has answered a request."""

from typing import Any

from nova_sched_ext import reasons
from nova_sched_ext.scheduler.hook import alternates
from nova_sched_ext.scheduler.hook import summary
from nova_sched_ext.scheduler.hook.diagnosis import Diagnosis
from nova_sched_ext.scheduler.request import Request

# Nova cuts a fault's text here.
_FAULT_LENGTH = 255


def succeeded(request: Request, selections: Any) -> str | None:
    """Returns how ``enforce`` would have differed, in report mode."""
    if not request.settings.enforcing:
        return summary.log_report(request)
    # An old conductor gets dicts, which have no alternates.
    if request.rules and request.picks and isinstance(selections[0], list):
        alternates.thin_out(request, selections)
    return None


def failed(request: Request, no_valid_host: Any) -> str | None:
    """Returns the reason code. Nova has released its claims by now."""
    if not request.settings.enforcing:
        return None
    diagnosis = Diagnosis(request)
    summary.log_failure(
        request,
        diagnosis.code,
        diagnosis.refusals,
        diagnosis.constraints,
        diagnosis.cut_short,
    )
    if request.settings.reason_in_fault:
        _append_reason(no_valid_host, diagnosis.code)
    return diagnosis.code


def _append_reason(error: Any, code: str) -> None:
    text = error.format_message().rstrip()
    for reason in (f'[{code}] {reasons.FAULT_SENTENCES[code]}', f'[{code}]'):
        if len(text) + 1 + len(reason) <= _FAULT_LENGTH:
            # RPC rebuilds the exception from ``args``. Other callers read
            # ``message`` or the ``reason``.
            error.message = f'{text} {reason}'
            error.args = (error.message,)
            error.kwargs['reason'] = (
                f'{error.kwargs.get("reason", "")} {reason}'.strip()
            )
            return
