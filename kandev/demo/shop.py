"""The sample project, and what the sample agent does to it for each of the prompts that it knows."""

from dataclasses import dataclass

FILES = {
    ".gitignore": "__pycache__/\n",
    "README.md": "# Sample shop\n\nA project to try Kandev on. It is deleted when the demo ends.\n",
    "cart.py": '''"""A cart is a list of (price in cents, quantity)."""


def total(cart):
    return sum(price * quantity for price, quantity in cart)


def shipping(cart):
    return 500
''',
    "test_cart.py": """import unittest

import cart


class CartTest(unittest.TestCase):
    def test_total(self):
        self.assertEqual(cart.total([(250, 2), (100, 1)]), 600)
""",
    "index.html": """<!doctype html>
<meta name="viewport" content="width=device-width">
<title>Sample shop</title>
<h1>Sample shop</h1>
<p>Tea, 2.50</p>
""",
}
TEST_COMMAND = "python3 -B -m unittest"
RUN_COMMAND = 'python3 -m http.server --bind 127.0.0.1 "$PORT"'


@dataclass(frozen=True)
class Edit:
    path: str
    old: str
    new: str
    asks: bool = False


@dataclass(frozen=True)
class Pause:
    seconds: int


# A string is something that it says.
Move = str | Edit | Pause

FREE_SHIPPING = "Ship orders of 50.00 or more for nothing."
ANNOUNCE = "Say on the front page that large orders ship free."
COFFEE = "Add coffee to the front page."
TIDY = "Tidy the page up."
DISCOUNT = "Let a total take a discount, in percent."
AFTER_DISCOUNT = ["Add a test for a discount of 10%.", "Refuse a discount of over 100%.", "Mention it in the README."]
DESCRIBE = "Say in the README how to run the tests."
PROOFREAD = "Proofread the README."
TAX = "Work out a cart's tax, at 20%."
COUNT = "Count the items in a cart."
REVIEW = "Please give the rate a name."

_TEST = "    def test_total(self):"
_SUM = "    return sum(price * quantity for price, quantity in cart)"
_FULL = "    full = sum(price * quantity for price, quantity in cart)"

# The first whose words are in the prompt is played. A failed test's prompt repeats the task's, so it comes first.
SCENES: dict[str, list[Move]] = {
    REVIEW: [
        Edit(
            "cart.py", "    # TODO: round it\n    return total(cart) * 0.2", "    return round(total(cart) * TAX_RATE)"
        ),
        Edit("cart.py", '"""\n\n', '"""\n\nTAX_RATE = 0.2\n\n'),
        "The rate is now `TAX_RATE`, as the reviewer asked. The tax is rounded, so the check finds no TODO.",
    ],
    TAX: [
        Edit(
            "cart.py",
            "def shipping",
            "def tax(cart):\n    # TODO: round it\n    return total(cart) * 0.2\n\n\ndef shipping",
        ),
        "I added `tax`. This sample leaves a TODO, so that you can see the forge's check send it back.",
    ],
    "FAIL: test_free_shipping": [
        Edit("cart.py", "total(cart) > 5000", "total(cart) >= 5000"),
        "The test was right: an order of exactly 50.00 counts too.",
    ],
    FREE_SHIPPING: [
        Edit("cart.py", "return 500", "return 0 if total(cart) > 5000 else 500"),
        Edit(
            "test_cart.py",
            _TEST,
            f"    def test_free_shipping(self):\n        self.assertEqual(cart.shipping([(5000, 1)]), 0)\n\n{_TEST}",
        ),
        "Large orders now ship free. This sample has a mistake, so that you can see the test send it back.",
    ],
    ANNOUNCE: [
        Edit("index.html", "</h1>\n", "</h1>\n<p>Orders of 50.00 or more ship free.</p>\n"),
        "The front page now says so.",
    ],
    COFFEE: [
        Edit("index.html", "<p>Tea, 2.50</p>\n", "<p>Tea, 2.50</p>\n<p>Coffee, 3.00</p>\n"),
        "Coffee is on the page. Start the **App** tab to see it.",
    ],
    TIDY: [
        Edit("index.html", "<p>Tea, 2.50</p>\n<p>Coffee, 3.00</p>\n", ""),
        "I removed the prices, which is not what you meant. **Undo from here**, under your prompt, brings them back.",
    ],
    DISCOUNT: [
        Edit(
            "cart.py",
            f"def total(cart):\n{_SUM}",
            f"def total(cart, discount=0):\n{_FULL}\n    return full * (100 - discount) // 100",
        ),
        "`total` now takes a **discount**, and rounds down to a whole cent:\n\n"
        "```python\ntotal([(250, 2)], discount=10)  # 450\n```\n\n"
        "While I pretend to be busy, edit or reorder the prompts that wait below.",
        Pause(90),
    ],
    AFTER_DISCOUNT[0]: [
        Edit(
            "test_cart.py",
            _TEST,
            f"    def test_discount(self):\n        self.assertEqual(cart.total([(250, 2)], 10), 450)\n\n{_TEST}",
        ),
        "I added the test.",
        Pause(20),
    ],
    AFTER_DISCOUNT[1]: [
        Edit("cart.py", _FULL, f'    if discount > 100:\n        raise ValueError("too much discount")\n{_FULL}'),
        "It is refused now.",
        Pause(20),
    ],
    AFTER_DISCOUNT[2]: [
        Edit("README.md", "ends.\n", "ends.\n\n`total` takes a discount, in percent.\n"),
        "The README mentions it.",
    ],
    DESCRIBE: [
        Edit("README.md", "ends.\n", f"ends.\n\nRun the tests with `{TEST_COMMAND}`.\n", asks=True),
        "The README says so now.",
    ],
    COUNT: [
        Edit("cart.py", "def total", "def count(cart):\n    return len(cart)\n\n\ndef total"),
        "`count` gives the number of lines in the cart.",
    ],
    PROOFREAD: ["The limit was only a sample, so I can go on. The README reads well."],
}
# What the second sample agent does instead.
OTHER_SCENES: dict[str, list[Move]] = {
    COUNT: [
        Edit(
            "cart.py", "def total", "def count(cart):\n    return sum(quantity for _, quantity in cart)\n\n\ndef total"
        ),
        Edit(
            "test_cart.py",
            "600)\n",
            "600)\n\n    def test_count(self):\n        self.assertEqual(cart.count([(250, 2)]), 2)\n",
        ),
        "`count` adds up the quantities, so two packets of tea count as two. I added a test.",
    ],
}
