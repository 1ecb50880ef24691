"""Puts the parts together into a running gateway, and takes it down again."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager

from app.policy_loading import load_policies
from app.settings import Settings
from app.wiring import build_pipeline, build_store, concurrency, require_honoured
from services.admission import Admission
from services.answering import Answering
from services.corpus.shelf import Progress, silent
from services.feedback import Feedback
from services.gateway import Gateway
from services.inference.device import choose_device
from services.journal import Journal
from services.metrics import Metrics
from services.pipeline import Pipeline
from services.routing import Router

log = logging.getLogger(__name__)


@asynccontextmanager
async def open_gateway(settings: Settings, progress: Progress = silent) -> AsyncIterator[Gateway]:
    log.info("Running on %s: %s", *choose_device(settings.device))
    pipeline = await asyncio.to_thread(build_pipeline, settings, progress)
    async with aclosing(pipeline), aclosing(build_store(settings)) as store:
        router = Router(*load_policies(settings, pipeline))
        await _prepare(pipeline, router)
        metrics = Metrics()
        journal = Journal(store, keep_text=settings.store_text, observer=metrics.record_changed)
        admission = Admission(concurrency(settings), settings.max_queue, settings.timeout_s)
        answering = Answering(pipeline, router, journal, admission)
        yield Gateway(pipeline, router, journal, answering, Feedback(pipeline, journal), metrics)


async def _prepare(pipeline: Pipeline, router: Router) -> None:
    """Whatever the profiles need is loaded now, so that no request waits for it."""
    profiles = router.config.profiles.values()
    for profile in profiles:
        require_honoured(profile.actions, pipeline.generator, f"The profile {profile.name}")
    actions = {action for profile in profiles for action in profile.actions}
    await asyncio.to_thread(pipeline.corpus.prepare, {action.chunk_size for action in actions})
    if pipeline.judge and any(action.min_evidence or action.min_support for action in actions):
        await pipeline.judge.load()
