"""The work of `ragdial train` and `ragdial evaluate`."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any, cast

from policies.config import Config
from policies.measures import Measure
from policies.profiles import Profile
from policies.trained import usable
from services.errors import InvalidInput, Misconfigured
from services.evaluation import charts
from services.evaluation.advice import Advice, advise, cautions, unmet
from services.evaluation.artifacts import Artifact
from services.evaluation.calibration import calibrate
from services.evaluation.contest import OnProgress, contest
from services.evaluation.evaluation import Evaluation, evaluate
from services.evaluation.report import TEMPLATES, write_report
from services.evaluation.sweeps import Conditions, Sweep
from services.evaluation.table import Table
from services.evaluation.trained import OBJECTIVES, Body, Objective, trained_policy
from services.evaluation.training import Recipe
from services.routing import profile_named

FEW_QUESTIONS = 100
FEW_GROUPS = 5


@dataclass(frozen=True)
class Findings:
    sweep: Sweep
    questions: int
    groups: int
    evaluations: list[Evaluation]
    advice: dict[str, Advice]
    warnings: list[str]

    def summary(self) -> dict[str, Any]:
        return {
            "questions": self.questions,
            "groups": self.groups,
            "scorer": self.sweep.conditions.scorer,
            "warnings": self.warnings,
            "profiles": {
                evaluation.profile.name: {
                    "best_fixed": evaluation.best_fixed.name,
                    "recommendation": asdict(self.advice[evaluation.profile.name]),
                    "gains": {name: asdict(gain) for name, gain in evaluation.gains.items()},
                    "results": [asdict(result) for result in evaluation.results.values()],
                }
                for evaluation in self.evaluations
            },
        }

    def write_report(self, path: Path) -> None:
        write_report(path, TEMPLATES / "evaluation.html", charts=charts, **vars(self))


class Study:
    """A sweep, and the profiles that it can speak for, with the default one first."""

    def __init__(self, sweep: Sweep, config: Config, names: Sequence[str] = ()) -> None:
        self._sweep, self.table = sweep, Table.of(sweep)
        if len(set(self.table.groups)) < 2:
            raise InvalidInput("Nothing can be held out from one question. Sweep more of them.")
        failed = self.table.measures[:, :, Measure.FAILED]
        if failed.any() and failed[:, [a.mode != "refuse" for a in sweep.actions]].all():
            raise InvalidInput(
                "Every call in the sweep failed. Mend the generator and sweep again."
            )
        profiles = sorted(config.profiles.values(), key=lambda p: p.name != config.default_profile)
        covered = {profile.name: profile for profile in profiles if self._covers(profile)}
        for name in names or ([] if covered else [config.default_profile]):
            if profile_named(config, name).name not in covered:
                raise InvalidInput(
                    f"The sweep has other actions, instructions or scorer than the profile "
                    f"{name!r}. Run `ragdial sweep QUESTIONS --profile {name}`."
                )
        self.profiles = [covered[name] for name in dict.fromkeys(names or covered)]

    def train(
        self, recipe: Recipe, on_progress: OnProgress = lambda share: None
    ) -> tuple[Artifact, Findings]:
        """The policy from all the questions, and how its recipe did on held-out ones."""
        return recipe.train(self.table, self.profiles), self._findings([recipe], on_progress)

    def evaluate(
        self, artifacts: Sequence[Artifact], on_progress: OnProgress = lambda share: None
    ) -> Findings:
        findings = self._findings(list(map(self._unseeing, artifacts)), on_progress)
        # What was judged is the recipe, trained afresh. The file may be from other limits.
        for artifact, profile in product(artifacts, self.profiles):
            try:
                trained_policy(artifact, profile)
            except Misconfigured as error:
                findings.warnings.append(str(error))
                if (advice := findings.advice[profile.name]).policy == artifact.name:
                    findings.advice[profile.name] = replace(
                        advice, reason=f"{advice.reason} {error}"
                    )
        return findings

    def admit(self, artifact: Artifact) -> Artifact:
        """Raises unless this sweep can judge the policy."""
        table = self.table
        if artifact.kind not in OBJECTIVES:
            why = "`ragdial train` did not make it"
        elif (artifact.embedder, artifact.generator) != (table.embedder, table.generator):
            why = f"it was made with {artifact.embedder} and {artifact.generator}"
        elif absent := [a.name for a in artifact.actions if table.origin(a) is None]:
            why = f"its action {absent[0]} was not swept"
        else:
            return artifact
        raise InvalidInput(f"This sweep cannot judge the policy {artifact.name}: {why}.")

    def _unseeing(self, artifact: Artifact) -> Recipe | Artifact:
        """The policy itself if it learnt from none of these groups, and otherwise its recipe."""
        body = artifact.parse(Body)
        if set(body.seen).isdisjoint(self.table.digests()):
            return artifact
        return Recipe(artifact.name, cast(Objective, artifact.kind), body.seed)

    def _covers(self, profile: Profile) -> bool:
        backend = self._sweep.generator.partition(":")[0]
        same = Conditions.of(profile, backend) == self._sweep.conditions
        return same and bool(usable(profile, self._sweep.actions))

    def _findings(self, policies: Sequence[Recipe | Artifact], on_progress: OnProgress) -> Findings:
        picks = contest(self.table, self.profiles, policies, on_progress)
        evaluations = [evaluate(self.table, p, picks[p.name]) for p in self.profiles]
        questions = len({row.question.id for row in self._sweep.rows})
        groups = len(set(self.table.groups))
        limited = [profile for profile in self.profiles if profile.limits.declared]
        warnings = [w for p in limited for w in unmet(p, calibrate(self.table, p).limits)]
        warnings += [warning for found in evaluations for warning in cautions(found)]
        if questions < FEW_QUESTIONS or groups < FEW_GROUPS:
            warnings.append(
                f"{questions} questions in {groups} groups show only large differences. "
                "A few hundred, in ten groups or more, give firmer advice."
            )
        if self.table.answerable.all():
            warnings.append(
                "Every question has an answer, so refusing never looks right. Add some that the "
                "documents cannot answer, with an empty `answer`."
            )
        if failed := int(self.table.measures[:, :, Measure.FAILED].sum()):
            warnings.append(
                f"{failed} calls of the sweep failed, and lower their actions' reward. "
                "Running the sweep again retries only those."
            )
        advice = {found.profile.name: advise(found) for found in evaluations}
        return Findings(self._sweep, questions, groups, evaluations, advice, warnings)
