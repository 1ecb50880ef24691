"""Feedback from an application: keep each answer's id, and send what you learn later.

ragdial serve
python examples/feedback.py
"""

import argparse
import os

import httpx


class HelpDesk:
    def __init__(self, gateway: httpx.Client) -> None:
        self._gateway = gateway
        self._answer_ids: dict[int, str] = {}  # a column of your tickets table

    def ask(self, ticket: int, question: str) -> str:
        reply = self._gateway.post("/answer", json={"question": question}).raise_for_status().json()
        self._answer_ids[ticket] = reply["id"]
        return reply["answer"]

    def thumb(self, ticket: int, *, up: bool) -> str:
        return self._judge(ticket, correct=up)

    def rate(self, ticket: int, stars: int) -> str:
        return self._judge(ticket, score=(stars - 1) / 4)

    def resolve(self, ticket: int, right_answer: str | None) -> str:
        """Staff found the right answer, or that the documents have none."""
        return self._judge(ticket, reference=[right_answer] if right_answer else [])

    def _judge(self, ticket: int, **verdict: object) -> str:
        """Safe to retry. The latest verdict replaces any before it."""
        response = self._gateway.post("/feedback", json={"id": self._answer_ids[ticket], **verdict})
        if response.status_code == 404:
            return "too late"  # past RAGDIAL_RETENTION_DAYS
        return response.raise_for_status().json()["status"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--url", default="http://127.0.0.1:8000")
    headers = {"Authorization": f"Bearer {os.environ.get('RAGDIAL_API_KEY') or 'none'}"}
    with httpx.Client(base_url=parser.parse_args().url, headers=headers, timeout=120) as client:
        desk = HelpDesk(client)
        print(desk.ask(1, "How long are deleted files kept?"))
        print("A thumb down:", desk.thumb(1, up=False))
        print("The same again:", desk.thumb(1, up=False))
        print("Four stars:", desk.rate(1, 4))
        print("The right answer:", desk.resolve(1, "60 days"))
