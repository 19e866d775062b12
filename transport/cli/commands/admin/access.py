"""`purrallel access`: accounts, their roles, and their tokens."""

from datetime import UTC, datetime
from typing import Annotated

import typer

from purrallel.client.core import Core
from purrallel.commands import BeginEpoch, IssueToken, RevokeTokens, SetRole
from purrallel.models.tokens import ID_LENGTH, generate_token, hash_token
from purrallel.transport.cli.options import (
    AsJson,
    ProjectOption,
    RepoOption,
    build_model,
    make_argument,
    make_option,
    resolve_project,
)
from purrallel.transport.cli.output.terminal import notify, print_json, print_line
from purrallel.transport.cli.session import execute, with_core

access = typer.Typer()

Account = Annotated[str, make_argument("ACCOUNT", "The account's name.")]


@access.callback(invoke_without_command=True)
def list_accounts(context: typer.Context, as_json: AsJson = False) -> None:
    """List the accounts, or change their roles and tokens."""
    if context.invoked_subcommand is None:
        _print_accounts(as_json)


@access.command()
def grant(
    account: Account,
    role: Annotated[str, make_argument("ROLE", "viewer, member, owner; a worker's role; or none.")],
    repo: RepoOption = None,
    project: ProjectOption = None,
    as_json: AsJson = False,
) -> None:
    """Set an account's role, in one project or in all. An unknown name creates an account."""
    project_id, new_role = resolve_project(repo, project), None if role == "none" else role
    execute(build_model(SetRole, account=account, role=new_role, project=project_id))
    _print_accounts(as_json, only=account)


@access.command()
def token(
    account: Account,
    lifetime: Annotated[
        str, make_option("--lifetime", "DURATION", "Valid for up to a year.")
    ] = "30d",
    as_json: AsJson = False,
) -> None:
    """Print a new token for an account. Only its hash is stored, so it is shown just this once."""
    secret = generate_token()
    command = build_model(
        IssueToken, account=account, fingerprint=hash_token(secret), lifetime=lifetime
    )
    execute(command)
    name = command.fingerprint[:ID_LENGTH]
    if as_json:
        print_json(token=secret, id=name)
    else:
        print_line(secret)
        notify(f"Its id is {name}. Use it as PURRALLEL_TOKEN, with the board as PURRALLEL_URL.")


@access.command()
def revoke(name: Annotated[str, make_argument("TOKEN_ID|ACCOUNT")]) -> None:
    """Revoke one token, or all of an account's tokens."""
    execute(build_model(RevokeTokens, of=name))
    print_line(f"Revoked: {name}")


@access.command()
def new_epoch() -> None:
    """Revoke every token except the stack's own."""
    execute(BeginEpoch())
    print_line("A new epoch has begun. Issue new tokens with `purrallel access token ACCOUNT`.")


def _print_accounts(as_json: bool, only: str | None = None) -> None:
    accounts = [entry for entry in with_core(Core.accounts) if only in (None, entry.name)]
    if as_json:
        print_json(accounts=accounts)
        return
    for account in accounts:
        roles = [
            f"{role} {'everywhere' if at == '*' else f'in {at}'}"
            for at, role in account.roles.items()
        ]
        built_in_label = (" (the stack's own)" if account.built_in else "", "dim")
        print_line(
            (f"{account.name:<14}", "bold"), f"  {', '.join(roles) or 'no role'}", built_in_label
        )
        for entry in account.tokens:
            if entry.expires_at:
                print_line(f"  token {entry.id} ", entry.ended or _format_expiry(entry.expires_at))


def _format_expiry(at: datetime) -> str:
    return f"{'expires' if at > datetime.now(UTC) else 'expired'} {at:%Y-%m-%d %H:%M} UTC"
