import re
from pathlib import Path

import pytest

from tests.support.server import Server
from tests.support.waiting import wait_for


@pytest.mark.slow
def test_the_demo_shows_all_three_parts_and_leaves_nothing(tmp_path):
    with Server(tmp_path, "postgresql://a-real-install.invalid/kandev") as server:
        server.spawn("demo", "--port", str(server.port))
        wait_for(server.answers, "the demo to start")
        folder, password = re.search(r"It is in (\S+) .*password (\w+)", server.log.read_text(), re.S).groups()
        browser = server.sign_in("demo", password)

        def page(route):
            return browser.get(server.url + route).text

        wait_for(lambda: "The script failed" in page("/"), "the sample's failure to reach Home")
        assert "Sample: a short meeting" in page("/sessions")
        assert "Sample: The General" in page("/routing")
        assert "Sample: Nosferatu" in page("/routing/history?state=routed")
        wait_for(lambda: "8 of 8 titles like this went to Sample: Cartoons" in page("/routing"), "a suggestion")
        assert Path(folder).exists()
        server.stop()
        assert (server.process.returncode, Path(folder).exists(), server.home.exists()) == (0, False, False)
