import re
import time
from pathlib import Path

import pytest
import requests

from tests.support.server import Server
from tests.support.waiting import wait_for


@pytest.mark.slow
def test_the_demo_shows_each_part_and_leaves_nothing(tmp_path):
    with Server(tmp_path, "postgresql://a-real-install.invalid/kandev") as server:
        server.spawn("demo", "--port", str(server.port))
        wait_for(server.answers, "the demo to start", 180)
        folder, password = re.search(r"It is in (\S+) .*password (\w+)", server.log.read_text(), re.S).groups()
        browser = server.sign_in("demo", password)

        def get(route):
            return browser.get(server.url + route)

        def shows(route, words):
            # Asking without a rest would take the processor from the samples.
            wait_for(lambda: words in get(route).text or time.sleep(0.5), f"{words} at {route}", 180)

        tasks = get("/api/tasks").json()["tasks"]
        assert all(task["title"].startswith("Sample: ") for task in tasks)

        def task(words):
            return next(f"/tasks/{task['id']}" for task in tasks if words in task["title"])

        wait_for(lambda: "ready to merge" in server.log.read_text(), "a notification", 120)
        shows(f"/api{task('ready to merge')}/changes", '"passed":true')
        moves = get(f"/api{task('ready to merge')}/history").text
        assert "test_free_shipping" in moves
        shows("/board", "Waits for Sample: tested")
        shows(task("undo a turn"), "I removed the prices")
        shows(task("asks first"), "Needs permission")
        assert "Usage limit reached" in server.log.read_text()
        shows("/", "The script failed")
        waiting = get(f"/api{task('usage limit')}").json()["status"]
        assert (waiting["state"], bool(waiting["until"])) == ("waiting", True)
        shop = get(f"/api{task('usage limit')}").json()["workspace_id"]
        shows(f"/workspaces/{shop}/schedules", "Sample: every Monday")

        shows("/", "2 passed")
        for words in ("the number of lines", "adds up the quantities"):
            shows(f"{task('two attempts')}/attempts/summary", words)

        shows(f"/api{task('pull request')}/pull-request", '"result":"passed"')
        on_forge = get(f"/api{task('pull request')}/pull-request").json()["url"]
        wait_for(lambda: "as the reviewer asked" in requests.get(on_forge).text, "the reply")
        assert "(merged)" in requests.post(on_forge).text
        shows(f"/api{task('pull request')}", '"state":"done"')

        [meeting] = get("/api/sessions?kind=recording").json()["sessions"]
        shows(f"/sessions/{meeting['id']}", "Orders of 50.00 or more will ship free.")

        shows("/routing", "Sample: The General")
        shows("/routing/history?state=routed", "Sample: Nosferatu")
        shows("/routing", "8 of 8 titles like this went to Sample: Cartoons")
        assert Path(folder).exists()
        server.stop()
        assert (server.process.returncode, Path(folder).exists(), server.home.exists()) == (0, False, False)
