"""Markdown tables. A float has two decimals, and None leaves its cell empty."""


def line(*cells: object) -> str:
    texts = ("" if c is None else f"{c:.2f}" if isinstance(c, float) else str(c) for c in cells)
    return f"| {' | '.join(texts)} |"


def heading(*names: str) -> str:
    return line(*names) + "\n" + "|---" * len(names) + "|"
