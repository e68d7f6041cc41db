"""Whatever happens in a cluster, and in whatever order, a run stays sound and can finish."""

from collections import Counter
from dataclasses import replace
from datetime import timedelta
from functools import cache

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from hilum.controller import manifests
from hilum.controller.diagnosis import JobView
from hilum.controller.pods import find_condition
from hilum.controller.reconcile import BACKOFF, Observation, reconcile
from hilum.errors import DiskFullError, HilumError, StoreUnavailableError
from hilum.runs.planner import make_plan
from hilum.spec.loading import load_run
from tests.controller.conftest import NOW, OWNER, Scene
from tests.controller.test_reconcile import pod
from tests.support.commands import TINY_RUN

MOST_PARALLEL, RETRIES = 2, 1
SUMMARY = {"model": "m", "report": "r", "metrics": {}}
FAILURES = [HilumError("a bug"), StoreUnavailableError("down"), DiskFullError("full")]
any_one = st.integers(0, 5)


@cache
def run_with(suspend, retry):
    limits = [f"resources.maxParallelSteps={MOST_PARALLEL}", f"resources.retries={RETRIES}"]
    return load_run(TINY_RUN, [*limits, f"suspend={suspend}", f"retry={retry}"])


@cache
def first_scene():
    return Scene(folds=3)


class Cluster(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        scene = first_scene()
        self.status, self.site, self.summaries = scene.status, scene.site, dict(scene.summaries)
        self.now, self.suspend, self.retry = NOW, False, 0
        self.jobs = {}  # by name
        self.exiting_pods = []  # of Jobs that are gone
        self.old_sight, self.has_lagged = ([], []), False
        self.faulty_attempts = set()
        self.controller_passes("whole")

    def plan(self):
        return make_plan(run_with(self.suspend, self.retry), "id", self.summaries.get)

    def sight(self):
        jobs = list(self.jobs.values())
        return jobs, self.exiting_pods + [pod for view in jobs for pod in view.pods]

    def decide(self, jobs, pods):
        spec, lookup = run_with(self.suspend, self.retry).spec, self.summaries.get
        return reconcile(
            Observation(spec, self.status, self.plan(), lookup, "", self.now, self.site, jobs, pods)
        )

    def live_jobs(self):
        return [name for name, view in self.jobs.items() if not find_condition(view.job, "Failed")]

    def live_job(self, number):
        return self.live_jobs()[number % len(self.live_jobs())]

    def delete(self, name):
        if view := self.jobs.pop(name, None):
            self.exiting_pods += view.pods * view.has_running_pod

    def end(self, name, reason, failure=None):
        view = self.jobs[name]
        status = {"conditions": [{"type": "Failed", "status": "True", "reason": reason}]}
        job, pods = view.job | {"status": status}, [pod("Failed", view.step)]
        self.jobs[name] = replace(view, job=job, pods=pods, failure=failure)

    @rule(how=st.sampled_from(["whole", "whole", "lagging", "dies first", "dies half-way"]))
    def controller_passes(self, how):
        """It may see the cluster as it was a pass ago, or die once it has saved the status."""
        self.has_lagged |= how == "lagging"
        sight, self.old_sight = self.old_sight if how == "lagging" else self.sight(), self.sight()
        before, decision = self.status, self.decide(*sight)
        self.status = decision.status
        attempts = {step.name: step.attempt for step in self.status.steps}
        assert all(attempts[step.name] >= step.attempt for step in before.steps)

        spec = run_with(self.suspend, self.retry).spec
        for step in decision.start if how != "dies first" else []:
            assert not self.suspend
            assert step.key not in self.summaries
            assert self.summaries.keys() >= set(step.needs.values())
            assert all(
                seen["status"]["phase"] != "Running"
                for seen in sight[1]
                if seen["metadata"]["annotations"]["hilum.dev/step"] == step.name
            )
            job = manifests.build_job(OWNER, spec, step, "uri", "image", self.site)
            job["metadata"]["uid"] = name = job["metadata"]["name"]
            self.jobs.setdefault(name, JobView(job))
        for view in decision.remove if not how.startswith("dies") else []:
            self.delete(view.job["metadata"]["name"])

        if how == "whole":
            assert (self.status.phase == "Complete") == (not self.plan().remaining)
            assert max(Counter(view.step for view in self.jobs.values()).values(), default=0) <= 1
            assert not (self.suspend and self.jobs)
            again = self.decide(*self.sight())
            assert (again.start, again.remove) == ([], [])

    @precondition(live_jobs)
    @rule(number=any_one)
    def a_pod_starts(self, number):
        view = self.jobs[name := self.live_job(number)]
        self.jobs[name] = replace(view, pods=[pod("Running", view.step)])

    @precondition(lambda self: self.plan().ready)
    @rule(number=any_one)
    def a_result_appears(self, number):
        """From this run or another, whatever has become of the Job."""
        ready = self.plan().ready
        self.summaries[ready[number % len(ready)].key] = SUMMARY

    @precondition(live_jobs)
    @rule(number=any_one, failure=st.sampled_from(FAILURES))
    def a_job_fails(self, number, failure):
        self.end(name := self.live_job(number), "BackoffLimitExceeded", failure)
        self.faulty_attempts.add((self.jobs[name].step, self.jobs[name].attempt))

    @precondition(live_jobs)
    @rule(number=any_one)
    def a_job_is_preempted(self, number):
        self.end(self.live_job(number), "PodFailurePolicy")

    @precondition(live_jobs)
    @rule(number=any_one)
    def a_job_is_deleted_by_hand(self, number):
        self.delete(self.live_job(number))

    @rule(seconds=st.sampled_from([1, 20, 60]), pods_exit=st.booleans())
    def time_passes(self, seconds, pods_exit):
        self.now += timedelta(seconds=seconds)
        self.exiting_pods = [] if pods_exit else self.exiting_pods

    @rule(suspend=st.booleans(), retry=st.booleans())
    def the_user_patches_it(self, suspend, retry):
        self.suspend, self.retry = suspend, self.retry + retry

    @rule()
    def the_controller_catches_up(self):
        self.controller_passes("whole")

    @invariant()
    def each_fault_is_counted_at_most_once_and_a_disruption_never(self):
        faults = Counter(step for step, _ in self.faulty_attempts)
        for step in self.status.steps:
            assert step.failures <= min(faults[step.name], RETRIES + 1)
            assert step.state != "Failed" or step.failures

    @invariant()
    def only_a_result_makes_a_step_done(self):
        assert all(step.key in self.summaries for step in self.status.steps if step.state == "Done")

    @invariant()
    def the_cap_holds_while_the_controller_sees_its_own_jobs(self):
        active = [step for step in self.status.steps if step.state in ("Waiting", "Running")]
        assert self.has_lagged or len(active) <= MOST_PARALLEL

    def teardown(self):
        """Once the trouble is over, one retry finishes the run and no Job is left."""
        self.suspend = False
        self.controller_passes("whole")
        self.retry += 1
        keys = {step.name: step.key for step in self.status.steps}
        for _ in keys:
            self.summaries |= {keys[view.step]: SUMMARY for view in self.jobs.values()}
            self.time_passes(BACKOFF.seconds + 30, pods_exit=True)
            self.controller_passes("whole")
        assert (self.status.phase, self.jobs) == ("Complete", {})


TestCluster = Cluster.TestCase
TestCluster.settings = settings(
    derandomize=True, database=None, deadline=None, max_examples=50, stateful_step_count=40
)
