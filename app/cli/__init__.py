"""The `ragdial` command. Each subcommand imports its heavy parts itself, so help is quick."""

import sys

import typer

from app.cli import ask, doctor, evaluate, ingest, policy, score, serve, sweep, train, tune
from services.errors import RagdialError

cli = typer.Typer(
    help="An SLO-aware gateway for retrieval-augmented generation.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    serve.serve,
    ingest.ingest,
    ask.ask,
    sweep.sweep,
    train.train,
    evaluate.evaluate,
    score.score,
    tune.tune,
    doctor.doctor,
):
    cli.command()(command)
cli.add_typer(policy.cli, name="policy")


def main() -> None:
    try:
        cli()
    except RagdialError as error:
        sys.exit(f"Error: {error}")
