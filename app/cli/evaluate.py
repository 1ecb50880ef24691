"""`ragdial evaluate`."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from app.cli.common import JsonFlag, print_json, progress
from app.cli.offline import DEFAULT_SWEEP, ProfileNames, SweepName, open_study, print_findings, warn
from services.errors import DamagedData, InvalidInput

if TYPE_CHECKING:
    from services.evaluation.artifacts import Artifact
    from services.evaluation.study import Study


def evaluate(
    policies: Annotated[
        list[str] | None,
        typer.Option("--policy", metavar="NAME", help="Only this trained policy. Repeatable."),
    ] = None,
    sweep: SweepName = DEFAULT_SWEEP,
    profiles: ProfileNames = None,
    report: Annotated[Path, typer.Option(help="Where the report goes.")] = Path("evaluation.html"),
    as_json: JsonFlag = False,
) -> None:
    """Compare every action and trained policy on held-out groups, and say which to use.

    \b
    ragdial evaluate
    ragdial evaluate --profile support --report support.html
    """
    from app.settings import load_settings

    settings = load_settings()
    study = open_study(settings, sweep, profiles)
    artifacts = _artifacts(study, settings.data_dir, policies)
    with progress() as show:
        findings = study.evaluate(artifacts, partial(show, "Evaluating"))
    findings.write_report(report)
    warn(findings.warnings)
    if as_json:
        print_json({"report": report} | findings.summary())
        return
    print_findings(findings)
    advice = next(iter(findings.advice.values()))
    typer.echo(f"\n{advice.headline} {advice.reason}\n\n{advice.toml}\n\nThe report is {report}.")


def _artifacts(study: "Study", data_dir: Path, names: list[str] | None) -> "list[Artifact]":
    """A policy that was asked for must fit the sweep. Any other that does not is left out."""
    from services.evaluation.artifacts import artifact_names, load_artifact

    fitting = []
    for name in dict.fromkeys(names or artifact_names(data_dir)):
        try:
            fitting.append(study.admit(load_artifact(data_dir, name)))
        except (InvalidInput, DamagedData) as error:
            if names:
                raise
            warn([str(error)])
    return fitting
