import json

from chap_coordinator import Coordinator, Gate, SqliteStore


def pay(payment):
    with open("ledger.txt", "a") as ledger:
        print(json.dumps(payment), file=ledger)


gate = Gate(
    Coordinator(store=SqliteStore("chap.db")),
    workspace="wsp_payments",
    agent="agent:payer",
    reviewers=["human:ana@example.org"],
)
payment = {"invoice": "INV-7", "amount": 500, "to": "acct-9"}
review = gate.request(payment, kind="transfer", key="INV-7")
print(review.task_id, flush=True)
review.wait(timeout=60)
review.run(pay)
