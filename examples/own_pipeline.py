"""Keep your own RAG pipeline, and let ragdial choose its settings for each question.

    RAGDIAL_CONFIG=examples/own_pipeline.toml ragdial serve
    OPENAI_BASE_URL=http://127.0.0.1:11434/v1 OPENAI_API_KEY=unused \\
        python examples/own_pipeline.py "When does the shop open?" --model llama3.2
"""

import argparse
import os
import re
import time

import httpx
import openai

PASSAGES = [
    "The shop opens at nine and closes at six.",
    "Delivery is free for orders over $50.",
    "Returns are accepted for 30 days.",
    "Gift cards never expire.",
]
REFUSAL = "I don't know."


def search(question: str) -> list[tuple[float, str]]:
    """Stands for your retriever: scores and passages, the best first."""
    asked = set(re.findall(r"\w+", question.lower()))
    scores = [len(asked & set(re.findall(r"\w+", text.lower()))) for text in PASSAGES]
    return sorted(zip(scores, PASSAGES, strict=True), reverse=True)


def generate(model: str, question: str, passages: list[str], settings: dict) -> dict:
    """Stands for your generator. It gives what /outcome wants to know."""
    rules = "Answer from the context."
    if settings["mode"] == "guarded":
        rules += f' If it lacks the answer, say "{REFUSAL}"'
    completion = openai.OpenAI(timeout=60, max_retries=0).chat.completions.create(
        model=model,
        temperature=settings["temperature"],
        messages=[
            {"role": "system", "content": rules},
            {"role": "user", "content": "\n".join([*passages, f"Question: {question}"])},
        ],
    )
    text = completion.choices[0].message.content.strip()
    usage = completion.usage.model_dump()
    return {"answer": text, "refused": text == REFUSAL, "usage": usage, "model": model}


def answer(gateway: httpx.Client, model: str, question: str) -> tuple[str, str]:
    """The answer, and the id to send with feedback on it."""
    started = time.perf_counter()
    found = search(question)
    request = {"question": question, "profile": "own", "scores": [score for score, _ in found]}
    route = gateway.post("/route", json=request).raise_for_status().json()
    settings = route["decision"]["settings"]

    outcome = {"usage": {"prompt_tokens": 0, "completion_tokens": 0}, "failed": True}
    try:
        if settings["mode"] == "refuse":
            outcome = {"usage": outcome["usage"], "refused": True}
        else:
            passages = [text for _, text in found[: settings["k"]]]
            outcome = generate(model, question, passages, settings)
    finally:  # a failure is an outcome too, or an action that fails would look good
        report = {"id": route["id"], "latency_ms": (time.perf_counter() - started) * 1000}
        gateway.post("/outcome", json=report | outcome).raise_for_status()
    return outcome.get("answer", REFUSAL), route["id"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("question")
    parser.add_argument("--model", required=True)
    parser.add_argument("--url", default="http://127.0.0.1:8000")
    arguments = parser.parse_args()
    headers = {"Authorization": f"Bearer {os.environ.get('RAGDIAL_API_KEY') or 'none'}"}
    with httpx.Client(base_url=arguments.url, headers=headers) as client:
        print(*answer(client, arguments.model, arguments.question), sep="\n")
