from playwright.sync_api import expect

from tests.support.browser import assert_sound
from tests.support.repositories import Checkout


def test_the_form_offers_the_env_files_of_the_typed_folder(server, desktop, tmp_path):
    repository = Checkout.create(tmp_path / "shop", {".gitignore": ".env*\n", "api/main.py": ""})
    repository.write({".env": "", "api/.env.local": ""})
    desktop.goto("/settings/workspaces/new")
    desktop.get_by_label("Folder", exact=True).fill(str(repository.folder))
    desktop.get_by_role("button", name="Copy .env").dblclick()
    expect(desktop.get_by_label("Files to copy")).to_have_value(".env")
    expect(desktop.get_by_role("button", name="Copy api/.env.local")).to_be_enabled()
    assert_sound(desktop)
    desktop.get_by_role("button", name="Save").click()
    expect(desktop.get_by_text("Saved.")).to_be_visible()
    assert server.ok("GET", "/api/workspaces")["workspaces"][0]["copy_files"] == [".env"]
