from playwright.sync_api import expect

from tests.support.browser import assert_sound
from tests.support.scripted_model import ScriptedModel
from tests.support.task_page import TaskPage


def test_an_admin_allows_a_refused_host_with_one_press(desktop, tabs, project):
    with ScriptedModel() as service:
        session, host = project.session("shell"), service.url.replace("http://127.0.0.1", "localhost")
        task, member = TaskPage(desktop, session), TaskPage(tabs.open(project.server, "member", "phone"), session)
        task.send(f"until ! curl -s --noproxy '' {host} | grep -q 'does not allow'; do sleep 0.1; done; echo through")
        expect(member.messages.locator(".notice")).to_contain_text(f"refused a connection to {host}")
        expect(member.messages.get_by_role("button", name="Allow")).to_have_count(0)
        allow = task.messages.get_by_role("button", name=f"Allow {host}")
        expect(allow).to_be_visible()
        assert_sound(desktop)
        allow.click()
        expect(task.messages.locator(".answer")).to_contain_text("through")
        expect(member.messages.locator(".notice .badge")).to_have_text("Allowed")
