"""Several goals blocked in one merge queue, after the target branch has advanced."""

import signal

from tests.support.cli import create_sleep_command, wait_for_result, wait_until


class MergeQueue:
    """Each goal adds the file that it is named for. `a` and `b` pass alone, and fail together.

    On the new target commit, every run of the check blocks until the test terminates its `sleep`.
    """

    def __init__(self, cli, repo, names):
        self.cli, (sleep, self._count_sleeps) = cli, create_sleep_command()
        check = f"if test -e MOVED; then {sleep}; fi; ! (test -e a && test -e b)"
        with cli.pause_agents():
            self.goals = {
                name: cli.run(f"touch {name}", "--merge", "--detach", check=check).expect(0).goal
                for name in names
            }
            repo.commit({"MOVED": ""})
        wait_until(
            lambda: all(
                any(attempt["validation"] for attempt in cli.show(goal).json["attempts"])
                for goal in self.goals.values()
            )
        )

    def wait_for_batch(self):
        """Unblock the baseline, and return the goals of the batch whose check blocks next."""

        def poll_batch():
            if not self._count_sleeps():
                return None
            attempts = (
                attempt
                for goal in self.goals.values()
                for attempt in self.cli.show(goal).json["attempts"]
            )
            batch = next(
                (attempt["batch"] for attempt in attempts if attempt["state"] == "in_review"), None
            )
            if batch is None:
                self._count_sleeps(signal.SIGTERM)
            return batch and [member["attempt"].rpartition(".")[0] for member in batch]

        return wait_until(poll_batch)

    def finish(self):
        """Unblock every run, and return each goal's JSON by name."""
        waits = {name: self.cli.start("wait", goal, "--json") for name, goal in self.goals.items()}

        def has_finished():
            self._count_sleeps(signal.SIGTERM)
            return all(process.poll() is not None for process in waits.values())

        wait_until(has_finished, timeout=180)
        return {name: wait_for_result(process).json for name, process in waits.items()}
