import json
import re

from tests import tools


def test_the_documented_matrix_is_the_built_one():
    documented = re.findall(
        r"^\| `(\w+_cu\d+)` \| `(.*)` \|$", tools.path("PAGE").read_text(), re.MULTILINE
    )
    built = {row["name"]: row["archs"] for row in json.loads(tools.path("MATRIX").read_text())}
    assert dict(documented) == built
