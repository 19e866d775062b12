"""`purrallel say` and `purrallel listen`: Purrlink's messages, which inform and never approve."""

import sys
from typing import Annotated

import typer

from purrallel.client.core import Core
from purrallel.models.errors import BadInput, Refused
from purrallel.models.messages import (
    MAX_BODY_LENGTH,
    Ack,
    Message,
    MessageType,
    Route,
    Selection,
    validate_channel,
)
from purrallel.models.states import AttemptState
from purrallel.support.text import escape_unprintable
from purrallel.transport.cli.options import (
    GOAL_ID_HOOKS,
    AsJson,
    build_model,
    make_argument,
    make_option,
)
from purrallel.transport.cli.output import terminal
from purrallel.transport.cli.output.terminal import ExitCode, notify, print_json
from purrallel.transport.cli.session import get_goal, with_core


def say(
    to: Annotated[str, make_argument("TO", "An attempt's id, or an account.")],
    text: Annotated[str, make_argument("TEXT", "The message, or - for standard input.")],
    role: Annotated[bool, typer.Option("--role", help="TO is a role.")] = False,
    channel: Annotated[bool, typer.Option("--channel", help="TO is a channel.")] = False,
    kind: Annotated[
        str, make_option("--type", "TYPE", "help, contract, decision or evidence.")
    ] = "help",
    name: Annotated[str | None, make_option("--id", "ID", "Makes resending safe.")] = None,
    as_json: AsJson = False,
) -> None:
    """Send a message to an agent or a person. It returns once stored, and approves nothing."""
    if role and channel:
        raise BadInput("TO is a role or a channel, and not both. Leave out one of the two flags.")
    if kind.lower() not in list(MessageType):
        raise BadInput(f"--type must be one of: {', '.join(MessageType)}.")
    if text == "-":
        text = sys.stdin.buffer.read(4 * MAX_BODY_LENGTH + 4).decode("utf-8-sig", "surrogateescape")
    if not (body := escape_unprintable(text).strip()):
        raise BadInput("The message is empty. Give its text after the recipient.")
    if len(body) > MAX_BODY_LENGTH:
        raise BadInput(
            f"The message is over the limit of {MAX_BODY_LENGTH:,} characters. Shorten it."
        )
    route = Route.ROLE if role else Route.CHANNEL if channel else Route.DIRECT

    async def send(core: Core) -> Ack:
        async with core.link() as link:
            type_ = MessageType(kind.lower())
            return await link.send(escape_unprintable(to), body, route=route, type=type_, id=name)

    ack = with_core(send)
    if route is Route.DIRECT and _has_stopped(to):
        notify(f"The agent of {to} has stopped, so it will not read this.")
    if as_json:
        print_json(id=ack.id, position=ack.position, duplicate=ack.duplicate)
    else:
        stored = "Already stored" if ack.duplicate else "Stored"
        terminal.print_line(
            f"{stored} for {_format_recipient(route, to)}, at position {ack.position}."
        )


def listen(
    attempt: Annotated[
        str | None,
        make_argument(
            "ATTEMPT", "Print this attempt's messages instead of your own.", **GOAL_ID_HOOKS
        ),
    ] = None,
    channels: Annotated[
        list[str] | None, make_option("--channel", "NAME", "Also this channel. May be repeated.")
    ] = None,
    events: Annotated[bool, typer.Option("--events", help="Also the board's events.")] = False,
    after: Annotated[
        int, typer.Option(min=0, metavar="POSITION", help="Start after this position.")
    ] = 0,
    follow: Annotated[bool, typer.Option(help="Wait for more, until Ctrl-C.")] = True,
    as_json: Annotated[bool, typer.Option("--json", help="Print a JSON object a line.")] = False,
) -> None:
    """Print the messages for you and your roles. It starts from the oldest that is kept."""
    channel_names = [validate_channel(channel) for channel in channels or ()]
    selection = build_model(Selection, attempt=attempt, channels=channel_names, events=events)

    async def stream_messages(core: Core) -> None:
        message_count, waiting = 0, False
        async with core.link() as link:
            async for page in link.pages(selection, after=after):
                for message in page.messages:
                    print(message.model_dump_json(), flush=True) if as_json else _print_message(
                        message
                    )
                message_count += len(page.messages)
                if page.caught_up and not follow:
                    break
                if page.caught_up and not waiting:
                    waiting = True
                    notify(f"Listening as {page.reader.account}. Ctrl-C stops.")
        if not message_count:
            notify("No messages.")

    try:
        with_core(stream_messages)
    except KeyboardInterrupt:
        raise typer.Exit(ExitCode.INTERRUPTED) from None


def _has_stopped(name: str) -> bool:
    try:
        attempt = get_goal(name).get_attempt(name) if "." in name else None
    except Refused:
        return False
    return attempt is not None and attempt.state not in (AttemptState.QUEUED, AttemptState.RUNNING)


def _format_recipient(route: str, to: str) -> str:
    return f"the {route} {to}" if route in ("role", "channel") else to


def _print_message(message: Message) -> None:
    prefix = (f"{message.position:>4}  {message.at.astimezone():%b %d %H:%M:%S}  ", "dim")
    if event := message.event:
        transitions = [f"{name} is {state}" for name, state in event.attempts.items()]
        states = "; ".join([f"{event.goal} is {event.state}", *transitions]).replace("_", " ")
        terminal.print_line(prefix, ("Furrboard", "bold"), f": {states}")
    elif receipt := message.receipt:
        committed = f": {receipt.command} {receipt.operation} committed"
        terminal.print_line(prefix, ("Furrboard", "bold"), committed)
    else:
        to = _format_recipient(message.route, message.to)
        details = f" ({message.role}) to {to}, {message.type}:"
        terminal.print_line(prefix, (message.sender or "", "bold"), details)
        # The bar keeps a line of the body from passing for the heading of another message.
        for line in [*escape_unprintable(message.body).splitlines(), *message.artifacts]:
            terminal.print_line(("    | ", "dim"), line)
