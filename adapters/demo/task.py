"""The bug, its tests, and what the agent is told."""

MODULE, TESTS = "stats.py", "test_stats.py"

SOURCE = '''\
def average(numbers):
    """The mean of a list of numbers."""
    return sum(numbers) / 2
'''

PASSED = "3 tests passed"
TEST_SOURCE = f"""\
from stats import average

for numbers, expected in [([1, 2, 3], 2), ([10], 10), ([1, 2, 3, 4], 2.5)]:
    result = average(numbers)
    assert result == expected, f"average({{numbers}}) should be {{expected}}, not {{result}}"
print("{PASSED}")
"""

# The last line that the tests print for SOURCE.
FAILURE = "AssertionError: average([1, 2, 3]) should be 2, not 3.0"

ACTION_REGEX = r"```bash\s*\n(.*?)\n```"

SYSTEM = (
    "You fix bugs from a shell. "
    "Say in a few sentences what is wrong, then give one bash block that rewrites the file."
)


def report(module: str, source: str, failure: str) -> str:
    return f"$ cat {module}\n{source}\n$ python3 test_{module}\n{failure}\n\nFix {module}."


# A model this small keeps to the format only after seeing it once, here on another bug.
EXAMPLE = [
    {
        "role": "user",
        "content": report(
            "price.py",
            'def total(price, quantity):\n    """The cost of `quantity` items."""\n'
            "    return price + quantity\n",
            "AssertionError: total(5, 3) should be 15, not 8",
        ),
    },
    {
        "role": "assistant",
        "content": """\
The test expects 15 but gets 8. The function adds the quantity to the price, and it should \
multiply the price by the quantity. I will rewrite price.py with the right formula.

```bash
cat > price.py <<'EOF'
def total(price, quantity):
    return price * quantity
EOF
```""",
    },
]
