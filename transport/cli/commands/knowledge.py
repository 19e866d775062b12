"""`purrallel knowledge`: what people and agents have recorded about a project."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from purrallel.client.submission.clusters import get_project_path
from purrallel.git.checkout import Checkout
from purrallel.git.citations import list_cited_paths, read_blob_ids
from purrallel.git.git import Git
from purrallel.knowledge import MAX_TEXT_LENGTH, BlobIds, History, Record, RecordState
from purrallel.models.errors import BadInput
from purrallel.models.ids import ProjectId, derive_project_id
from purrallel.support.text import format_count, format_list
from purrallel.transport.cli.options import (
    GOAL_ID_HOOKS,
    AsJson,
    ProjectOption,
    Reason,
    RepoOption,
    make_argument,
    make_option,
)
from purrallel.transport.cli.output.terminal import notify, print_json, print_line
from purrallel.transport.cli.session import with_core

knowledge = typer.Typer()

_TEXT = "The claim, or - for standard input."
_COLOURS = {"verified": "green", "proposed": "yellow", "disputed": "red", "retired": "dim"}

Name = Annotated[str, make_argument("RECORD", "The record's id.")]
Files = Annotated[
    list[str] | None,
    make_option("--file", "PATH", "A file that the claim is about. May be repeated."),
]
References = Annotated[
    list[str] | None,
    make_option("--ref", "TEXT", "Another source, such as a URL. May be repeated."),
]
Version = Annotated[
    int | None, typer.Option(min=1, max=1000, metavar="N", help="Fail unless N is the latest.")
]
Retired = Annotated[bool, typer.Option("--all", help="Include retired records.")]
Limit = Annotated[int, typer.Option(min=1, max=1000, metavar="N", help="The most records to list.")]


@knowledge.callback(invoke_without_command=True)
def list_records(
    context: typer.Context,
    repo: RepoOption = None,
    project: ProjectOption = None,
    retired: Retired = False,
    limit: Limit = 50,
    as_json: AsJson = False,
) -> None:
    """Manage what agents are told about a project. With no subcommand, list the records."""
    if context.invoked_subcommand is None:
        search([], repo, project, retired, limit, as_json)


@knowledge.command()
def search(
    words: Annotated[list[str], make_argument("WORD...", "Match any of these words.")],
    repo: RepoOption = None,
    project: ProjectOption = None,
    retired: Retired = False,
    limit: Limit = 50,
    as_json: AsJson = False,
) -> None:
    """Search records by their text and the files that they cite. The best match comes first."""
    local = None if project else Checkout.discover(repo or Path())
    project_id = derive_project_id(get_project_path(local)) if local else ProjectId(project or "")
    query = " ".join(words)
    records = with_core(
        lambda core: core.knowledge.search(query, project=project_id, retired=retired, limit=limit)
    )
    checkout = str(local.root) if local else _fetch_history(records[0].id).repo if records else None
    files = _read_head_files(checkout, records)
    if as_json:
        print_json(records=[_serialize_record(record, files) for record in records])
        return
    for record in records:
        _print_record(record, files)
    if not records:
        empty_message = "No record has any of those words." if words else "Nothing is recorded yet."
        notify(f'{empty_message} Add a record with `purrallel knowledge add "…" --file PATH`.')
    elif len(records) == limit:
        notify(f"Those are the first {limit}. --limit shows more.")


@knowledge.command()
def add(
    text: Annotated[str, make_argument("TEXT", _TEXT)],
    files: Files = None,
    references: References = None,
    goal: Annotated[
        str | None, make_option("--goal", "GOAL", "Only for this goal's agents.", **GOAL_ID_HOOKS)
    ] = None,
    repo: RepoOption = None,
    as_json: AsJson = False,
) -> None:
    """Record a claim about the code at HEAD. Agents are told it until a cited file changes."""
    claim_text = _read_claim_text(text)
    record = with_core(
        lambda core: core.knowledge.add(
            claim_text,
            repo=repo or Path(),
            files=files or (),
            references=references or (),
            only_for=goal,
            notify=notify,
        )
    )
    _print_result(record, _get_cited_files(record), as_json)


@knowledge.command()
def edit(
    name: Name,
    text: Annotated[str | None, make_argument("[TEXT]", _TEXT)] = None,
    files: Files = None,
    references: References = None,
    repo: RepoOption = None,
    as_json: AsJson = False,
) -> None:
    """Add a new version of a record, as of HEAD. Whatever you leave out stays as it was."""
    claim_text = text and _read_claim_text(text)
    record = with_core(
        lambda core: core.knowledge.edit(
            name, claim_text, repo=repo or Path(), files=files, references=references, notify=notify
        )
    )
    _print_result(record, _get_cited_files(record), as_json)


@knowledge.command()
def show(name: Name, as_json: AsJson = False) -> None:
    """Print every version of a record, and each decision."""
    history = _fetch_history(name)
    files = _read_head_files(history.repo, history.versions)
    if as_json:
        print_json(**_serialize_record(history.latest, files), **history.model_dump(mode="json"))
        return
    for record in history.versions:
        _print_record(record, files)
        print_line((f"    as of {record.claim.revision[:7]}", "dim"))
        for decision in (
            decision for decision in history.decisions if decision.version == record.version
        ):
            reason = f": {decision.reason}" if decision.reason else ""
            print_line(
                f"    {decision.state} by {decision.by} on "
                f"{decision.at.astimezone():%Y-%m-%d %H:%M}{reason}"
            )


def _add_decision(command: str, state: RecordState, help_text: str) -> None:
    @knowledge.command(command, help=help_text)
    def decide(
        name: Name, reason: Reason = "", version: Version = None, as_json: AsJson = False
    ) -> None:
        record = with_core(lambda core: core.knowledge.decide(name, state, reason, version=version))
        _print_result(record, _read_head_files(_fetch_history(name).repo, [record]), as_json)


_add_decision("verify", RecordState.VERIFIED, "Confirm someone else's claim, for all goals to use.")
_add_decision("dispute", RecordState.DISPUTED, "Dispute someone else's claim, so no pack has it.")
_add_decision("retire", RecordState.RETIRED, "Withdraw a record for good. Its history is kept.")


@knowledge.command()
def pack(
    attempt: Annotated[str, make_argument("ATTEMPT", "An id like GOAL.1.", **GOAL_ID_HOOKS)],
    as_json: AsJson = False,
) -> None:
    """Print the records that an attempt was given: its context pack."""
    context_pack = with_core(lambda core: core.knowledge.pack(attempt))
    if as_json:
        print_json(hash=context_pack.digest, **context_pack.model_dump(mode="json"))
        return
    record_count = format_count(len(context_pack.records), "record")
    print_line(
        ("Pack ", "bold"),
        f"{context_pack.digest}: {record_count}, as of {context_pack.revision[:7]}",
    )
    for record in context_pack.records:
        _print_record(record, _get_cited_files(record))
    if context_pack.stale:
        print_line(f"Left out as stale: {format_list(context_pack.stale, 10)}")
    if context_pack.no_room:
        print_line(f"Left out for lack of room: {format_count(context_pack.no_room, 'record')}")


def _fetch_history(name: str) -> History:
    return with_core(lambda core: core.knowledge.history(name))


def _read_claim_text(text: str) -> str:
    if text != "-":
        return text
    if len(data := sys.stdin.buffer.read(8 * MAX_TEXT_LENGTH + 1)) > 8 * MAX_TEXT_LENGTH:
        raise BadInput(f"The text is over the limit of {MAX_TEXT_LENGTH:,} characters. Shorten it.")
    return data.decode("utf-8-sig", "surrogateescape")


def _read_head_files(checkout: str | None, records: Sequence[Record]) -> BlobIds | None:
    """Return the cited files as they are at HEAD, or None if this machine lacks the repository."""
    if checkout is None or not (git := Git(Path(checkout))).resolve_commit("HEAD"):
        return None
    return read_blob_ids(git, "HEAD", list_cited_paths(records))


def _get_cited_files(record: Record) -> BlobIds:
    return {source.path: source.object for source in record.claim.sources}


def _serialize_record(record: Record, files: BlobIds | None) -> dict[str, object]:
    changed = None if files is None else record.claim.changed(files)
    stale = None if changed is None else bool(changed)
    return record.model_dump(mode="json") | {"stale": stale, "changed": changed}


def _print_result(record: Record, files: BlobIds | None, as_json: bool) -> None:
    if as_json:
        print_json(**_serialize_record(record, files))
    else:
        _print_record(record, files)


def _print_record(record: Record, files: BlobIds | None) -> None:
    claim = record.claim
    changed = [] if files is None else claim.changed(files)
    details = [
        *([f"version {record.version}"] if record.version > 1 else []),
        f"by {record.author}",
        f"{record.at.astimezone():%Y-%m-%d}",
        *([f"only for {record.only_for}"] if record.only_for else []),
    ]
    print_line(
        (f"{record.id}  ", "bold"),
        (record.state, _COLOURS[record.state]),
        (", stale" if changed else "", "red"),
        (f"  {', '.join(details)}", "dim"),
    )
    # The bar keeps a line of the claim from passing for the heading of another record.
    for line in claim.text.splitlines():
        print_line(("  | ", "dim"), line)
    for source in claim.sources:
        unchecked_note = " (not checked here)" if files is None else ""
        state = " (differs in HEAD)" if source.path in changed else unchecked_note
        print_line((f"    cites {source.path}{state}", "dim"))
    for reference in claim.references:
        print_line((f"    see {' '.join(reference.split())}", "dim"))
