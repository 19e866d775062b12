"""What an event of the audit log did, in words."""

from purrallel.models.views import AuditEvent

_DESCRIPTIONS = {
    "submit-goal": "The goal was submitted",
    "revise-goal": "The goal was opened as a revision",
    "revise-goal retry": "The goal was opened as a retry",
    "take-lease baseline": "The checks started on the base",
    "record-baseline": "The baseline was recorded",
    "assign": "The agent started",
    "submit-candidate": "The agent's work went into review",
    "fail-attempt": "The agent stopped without a candidate",
    "answer-question": "The agent answered",
    "keep-pack": "Its context pack was stored",
    "write-record": "A claim was recorded",
    "decide-record verified": "A claim was verified",
    "decide-record disputed": "A claim was disputed",
    "decide-record retired": "A claim was retired",
    "ask-for-help": "The agent asked for help",
    "give-up": "The agent gave up",
    "release": "Its processes were seen to be gone",
    "attest-stopped": "Its processes were declared gone",
    "propose-plan": "The Chief proposed a plan",
    "end-planning": "The Chief stopped planning",
    "decide-plan approved": "The plan was approved",
    "decide-plan refused": "The plan was refused",
    "take-lease validate": "Validation started",
    "record-evidence": "The evidence was recorded",
    "approve": "The candidate was approved",
    "reject": "The candidate was rejected",
    "take-lease promote": "Promotion started",
    "accept": "The candidate was accepted",
    "apply-policy": "The policy was applied again",
    "move-base": "The target had moved, so the candidate will be rebased",
    "confirm-delivery": "The delivery was complete, and its decision signed",
    "follow-up merge": "The goal was opened to merge another",
    "follow-up rollback": "The goal was opened to roll another back",
    "propose-effect": "A tool was called",
    "approve-effect": "An effect was approved",
    "settle-effect done": "An effect was settled as done",
    "settle-effect absent": "An effect was refused, or settled as not done",
    "cancel-goal": "The goal was cancelled",
    "cancel-attempt": "The attempt was cancelled",
    "set-role given": "A role was given",
    "set-role removed": "A role was taken away",
    "expire-leases": "A lease ran out",
    "report-fault": "Purrallel itself failed",
    "report-obstacle": "Something needed a person",
}


def get_event_name(event: AuditEvent) -> str:
    """Return the event's command, and for one that can do opposite things, which of them it did."""
    arguments = event.arguments
    match event.command:
        case "decide-plan":
            variant = "approved" if arguments["approve"] else "refused"
        case "follow-up":
            variant = "rollback" if arguments["undo"] else "merge"
        case "revise-goal":
            variant = "" if arguments.get("comment") else "retry"
        case "set-role":
            variant = "given" if arguments["role"] else "removed"
        case "decide-record" | "settle-effect":
            variant = arguments["state"]
        case _:
            variant = arguments.get("step") or ""
    return f"{event.command} {variant}".strip()


def describe_event(event: AuditEvent) -> str:
    name = get_event_name(event)
    return _DESCRIPTIONS.get(name) or name.replace("-", " ").capitalize()


def get_comment(event: AuditEvent) -> str:
    """Return what a person wrote with a decision."""
    values = (event.arguments.get(key) for key in ("comment", "note", "reason"))
    is_person = event.role in ("owner", "member")
    return next((value for value in values if isinstance(value, str) and value and is_person), "")
