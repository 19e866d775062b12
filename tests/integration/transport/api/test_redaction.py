"""Secrets are redacted from a user's text before it reaches the board."""

from purrallel.commands import HandOff
from purrallel.models.keys import Extras, Keyring

SECRET = "not-shaped-like-any-key"


async def send_secret_note(board_server, goal):
    """Hand off an attempt with `SECRET` in the note. Return the goal and its audit log as text."""
    await board_server.assign(goal)
    note = f"try {SECRET}"
    await board_server.owner.execute(HandOff(goal=goal, attempt=f"{goal}.1", to="true", note=note))
    return f"{await board_server.owner.goal(goal)} {await board_server.owner.audit(goal=goal)}"


async def test_a_key_in_the_environment_is_redacted(board_server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", SECRET)
    board_text = await send_secret_note(
        board_server, await board_server.create_queued_goal(fallback_cmds=["true"])
    )

    assert "try [redacted]" in board_text
    assert SECRET not in board_text


async def test_a_secret_in_the_goals_keyring_is_redacted(board_server):
    keyring = await board_server.owner._store_keyring(Keyring(extras=Extras(private=(SECRET,))))
    board_text = await send_secret_note(
        board_server, await board_server.create_queued_goal(fallback_cmds=["true"], keyring=keyring)
    )

    assert "try [redacted]" in board_text
    assert SECRET not in board_text
