"""`purrallel check`: validating the user's own work on this machine, with no agent and no stack."""

import os
from collections.abc import Callable

from pydantic import Field

from purrallel.client.submission.config_resolver import ConfigResolver
from purrallel.client.submission.detection.check_selection import with_detected_checks
from purrallel.ecosystems.registry import find_dependency_directories
from purrallel.git.checkout import Checkout
from purrallel.git.local_changes import LocalChanges
from purrallel.git.omissions import find_omissions
from purrallel.git.packs.pack_cache import PackCache
from purrallel.git.packs.packing import Packer
from purrallel.host.home import Home
from purrallel.models.errors import BadInput
from purrallel.models.goals.spec import CheckSpec
from purrallel.models.ids import Commit, derive_project_id
from purrallel.models.policy_decisions import Reason
from purrallel.models.results.evidence import (
    Baseline,
    Evidence,
    Prover,
    Strength,
    TestCounts,
    Verdict,
)
from purrallel.models.results.summary import format_test_counts
from purrallel.models.snapshots import Snapshot
from purrallel.sandbox import caches
from purrallel.sandbox.environment import SandboxEnvironment
from purrallel.sandbox.host import Host
from purrallel.sandbox.standalone import create_file_run_store, run_standalone
from purrallel.support.model import DisplayText, Model
from purrallel.support.termination import create_temporary_directory
from purrallel.support.text import Notify
from purrallel.validation.run_checks import run_baselines, validate

_MAX_DIFF_BYTES = 6000


class CheckReport(Model):
    """What `check --json` prints."""

    verdict: Verdict
    needs_a_person: bool
    review_reasons: tuple[Reason, ...]
    """The default policy's rules that would hold an unattended merge of the work."""
    reason: str
    evidence: Strength | None
    proved_by: Prover | None
    subject: str
    """A description of what was validated."""
    commit: Commit | None
    """None for a work tree with changes that are in no commit."""
    base: Commit
    against: str
    """The branch whose merge base with the work is `base`."""
    work: Snapshot
    baseline: tuple[TestCounts, ...]
    validation: Evidence
    to_decide: str
    """The start of the diff that needs review, if any."""
    sandbox_advice: tuple[DisplayText, ...]
    """For new tests that seem to lack something in the sandbox, the settings that would help."""
    known_failing: tuple[str, ...] = Field(default=(), exclude=True)


def run_local_check(
    spec: CheckSpec,
    ref: str | None,
    notify: Notify,
    find_review_reasons: Callable[[Evidence, int], tuple[Reason, ...]],
) -> CheckReport:
    """Validate `ref` or the work tree, since its merge base with `spec.base` or the default branch.

    `find_review_reasons` is the policy's rule: a parameter, because `domain` is a higher layer.
    """
    checkout = Checkout.discover(spec.repo)
    with create_temporary_directory() as directory:
        changes = LocalChanges(checkout, directory)
        hidden = (os.path.relpath(path, checkout.root) for path in spec.hidden_files)
        excluded = [*find_dependency_directories(checkout), *hidden]
        commit = (
            checkout.resolve(ref, "branch") if ref else changes.commit_work_tree(excluded, notify)
        )
        named = spec.base if "base" in spec.model_fields_set else None
        omissions = () if ref else tuple(find_omissions(checkout, [*excluded, *spec.copies]))
        try:
            against, base = changes.find_fork_point(commit, named)
        except BadInput:  # The only change may be one of these.
            for omission in omissions:
                notify(f"Left out, {omission}")
            raise

        # The base's own settings decide, so that the work cannot loosen the checks that judge it.
        spec = spec.model_copy(update={"base": base, "cluster": False})
        resolver = ConfigResolver(spec, directory, notify, takes_work_tree=ref is None)
        spec = with_detected_checks(resolver.finder, resolver.apply_defaults(spec), notify)
        config = resolver.resolve(spec)
        cache = PackCache.from_checkout(Home.resolve().root, config.checkout)
        packed_base, base_files = resolver.packer.pack(config.base, cache.read_last_checked())
        (directory / "work").mkdir()
        packer = Packer(directory / "work", notify)
        work = changes.create_snapshot(base, commit, packer).model_copy(
            update={"omissions": omissions}
        )
        packs, work_files = packer.pack(packed_base)
        config = config.model_copy(update={"base": packs})

        def run_checks(env: SandboxEnvironment) -> tuple[Baseline, Evidence, list[str]]:
            runs_directory = env.host.runs / derive_project_id(config.checkout)
            env.result_cache = create_file_run_store(runs_directory)
            notify("Running the checks on the base, and then on the change")
            baseline = run_baselines(env, config)
            for counts in baseline.checks:
                notify(f"On the base ({base[:7]}), {format_test_counts(counts)}")
            report = validate(config, baseline, work, env=env)
            report.raise_for_environment()
            return baseline, report.evidence, report.get_sandbox_advice()

        files = base_files | resolver.files | work_files
        baseline, evidence, advice = run_standalone(
            config, resolver.extras, files, directory, run_checks, notify
        )
        diff = (directory / evidence.expectations).read_bytes() if evidence.expectations else b""
        cache.record_checked(packed_base)
    caches.trim_caches(Host(Home.resolve().root))

    review_reasons = find_review_reasons(evidence, work.files)
    is_committed = ref is not None or commit == checkout.resolve("HEAD")
    return CheckReport(
        verdict=evidence.verdict,
        needs_a_person=bool(review_reasons),
        review_reasons=review_reasons,
        reason=evidence.reason,
        evidence=evidence.strength,
        proved_by=evidence.prover,
        subject=ref or "the work tree",
        commit=commit if is_committed else None,
        base=base,
        against=against,
        work=work,
        baseline=baseline.checks,
        validation=evidence,
        to_decide=diff[:_MAX_DIFF_BYTES].decode(errors="replace"),
        sandbox_advice=tuple(advice),
        known_failing=config.known_failing,
    )
