"""Pays an invoice once, after approval. Safe to kill and restart while it waits."""

import sys
from decimal import Decimal

from chap_coordinator import AlreadyClaimed, Coordinator, Gate, NotApproved, SqliteStore

gate = Gate(
    Coordinator(store=SqliteStore("chap.db")),
    workspace="wsp_payments",
    agent="agent:payer",
    reviewers=["human:ana@example.org"],
)


@gate.guard(key="invoice")
def transfer(invoice: str, amount: Decimal, to: str) -> str:
    receipt = f"{invoice}: paid {amount:.2f} to {to}"
    with open("ledger.txt", "a", encoding="utf-8") as ledger:
        print(receipt, file=ledger)
    return receipt


if __name__ == "__main__":
    print("INV-7 needs approval. See: chap inbox --db chap.db", flush=True)
    try:
        print(transfer("INV-7", Decimal("500.00"), "acct-9"))
    except (NotApproved, AlreadyClaimed) as error:
        sys.exit(error.message)
    except KeyboardInterrupt:
        sys.exit("Interrupted. Run the script again to resume.")
