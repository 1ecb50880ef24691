"""`ragdial sweep`."""

import asyncio
from contextlib import aclosing
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import typer

from app.cli.common import JsonFlag, print_json, progress
from app.cli.offline import (
    DEFAULT_SWEEP,
    QuestionsFile,
    cached_pipeline,
    named_actions,
    print_table,
    warn,
)

if TYPE_CHECKING:
    from services.evaluation.sweeps import Sweep


def sweep(
    questions: QuestionsFile,
    actions: Annotated[
        str | None,
        typer.Option(help="Sets or actions, with commas between. Unset, the profile's."),
    ] = None,
    profile: Annotated[
        str | None, typer.Option(help="Gives the scorer, the instructions and the actions.")
    ] = None,
    sample: Annotated[
        int | None, typer.Option(min=1, help="Use only this many questions, drawn at random.")
    ] = None,
    repeats: Annotated[
        int, typer.Option(min=1, max=100, help="Samples of each call above temperature zero.")
    ] = 1,
    concurrency: Annotated[
        int | None, typer.Option(min=1, max=1024, help="Calls at once. Unset, as in serving.")
    ] = None,
    name: Annotated[str, typer.Option(help="Keep the sweep under this name.")] = DEFAULT_SWEEP,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only count the calls.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Run every action on every question, for `train` and `evaluate` to learn from.

    No call is paid for twice, so running it again resumes, and retries what failed.

    \b
    ragdial sweep questions.csv
    ragdial sweep dev-v2.0.json --actions default,depth --sample 2000
    """
    from app import wiring
    from app.settings import load_config, load_settings
    from services.evaluation import splits
    from services.evaluation.cache import CachedJudge
    from services.evaluation.questions import doubts, read_questions
    from services.evaluation.sweeping import Sweeper
    from services.evaluation.sweeps import save_sweep, sweep_path
    from services.routing import profile_named

    settings = load_settings()
    config, path = load_config(settings), sweep_path(settings.data_dir, name)
    chosen = profile_named(config, profile)
    swept = chosen.actions if actions is None else named_actions(config, actions)
    asked = read_questions(questions)
    warn(doubts(asked))
    asked = splits.sample(asked, sample) if sample else asked

    async def run() -> dict[str, Any]:
        with progress() as show:
            pipeline, cache = cached_pipeline(settings, show)
            pipeline.judge = pipeline.judge and CachedJudge(pipeline.judge, cache)
            async with aclosing(pipeline):
                wiring.require_honoured(swept, cache, "The sweep")
                pipeline.corpus.prepare({action.chunk_size for action in swept})
                sweeper = Sweeper(pipeline, chosen, swept, asked, repeats)
                bill = await sweeper.bill(cache, partial(show, "Counting calls"))
                typer.echo(
                    f"{len(asked)} questions and {len(swept)} actions need {bill.calls} model "
                    f"calls, with about {bill.prompt_tokens:,} tokens of questions and passages. "
                    f"{bill.cached} more are cached.",
                    err=as_json or not dry_run,
                )
                summary = {"questions": len(asked), "estimate": bill, "calls": 0}
                if dry_run:
                    return summary
                if bill.calls:
                    await cache.check()
                at_once = concurrency or wiring.concurrency(settings)
                done = await sweeper.run(at_once, partial(show, "Sweeping"))
        save_sweep(path, done)
        return summary | {"calls": cache.paid, "path": path} | _summary(done)

    result = asyncio.run(run())
    if as_json:
        print_json(result)
    elif not dry_run:
        _print(result, name)
    if failed := result.get("failed"):
        warn([f"{failed} calls failed. Run the same command again to retry them."])
        if failed == len(asked) * repeats * sum(action.mode != "refuse" for action in swept):
            raise typer.Exit(1)


def _summary(done: "Sweep") -> dict[str, Any]:
    from policies.measures import REFUSED, Measure
    from services.evaluation.table import Table

    measures = Table.of(done).measures
    actions = {
        action.name: {
            "exact_match": float(mean[Measure.RIGHT] + mean[Measure.RIGHTLY_REFUSED]),
            "wrong_rate": float(mean[Measure.WRONG]),
            "refusal_rate": float(mean[REFUSED].sum()),
            "failure_rate": float(mean[Measure.FAILED]),
            "mean_tokens": float(mean[Measure.TOKENS]),
        }
        for action, mean in zip(done.actions, measures.mean(axis=0), strict=True)
    }
    return {"failed": int(measures[:, :, Measure.FAILED].sum()), "actions": actions}


def _print(result: dict[str, Any], name: str) -> None:
    rows: list[tuple[str, ...]] = [("", "right", "wrong", "refused", "failed", "tokens")]
    for action, means in result["actions"].items():
        *rates, tokens = means.values()
        rows.append((action, *(f"{rate:.1%}" for rate in rates), f"{tokens:.0f}"))
    print_table(rows)
    option = "" if name == DEFAULT_SWEEP else f" --sweep {name}"
    typer.echo(f"\nSaved {result['path']}. Next: ragdial train{option}")
