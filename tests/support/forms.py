"""A page's form, loaded now and posted later, in this process."""

from html.parser import HTMLParser

from django.test import Client


def browser_of(user):
    client = Client()
    client.force_login(user)
    return client


class Fields(HTMLParser):
    """For each form, by its action, the values that a browser would post."""

    def __init__(self, html):
        super().__init__()
        self.forms, self.values, self.name, self.in_textarea = {}, {}, None, False
        self.feed(html)

    def handle_starttag(self, tag, pairs):
        attrs = dict(pairs)
        self.name = attrs.get("name") if tag != "option" else self.name
        self.in_textarea = tag == "textarea"
        if tag == "form":
            self.values = {}
            if attrs.get("method") == "post":
                self.forms[attrs.get("action", "")] = self.values
        elif not self.name or "disabled" in attrs:
            return
        elif tag == "option" and ("selected" in attrs or self.name not in self.values):
            self.values[self.name] = [attrs["value"]]
        elif tag == "input" and attrs.get("type") not in ("checkbox", "radio"):
            self.values[self.name] = [attrs.get("value", "")]
        elif tag == "input" and "checked" in attrs:
            self.values.setdefault(self.name, []).append(attrs.get("value", "on"))

    def handle_data(self, data):
        if self.in_textarea:
            self.values[self.name] = [data.removeprefix("\n").replace("\n", "\r\n")]
            self.in_textarea = False


class Tab:
    """`action` picks among the page's forms. By default it is the one that posts to the page itself."""

    def __init__(self, client, route, action=""):
        self.client, self.target = client, action or route
        self.values = Fields(client.get(route).text).forms[action]

    def save(self, **typed):
        """An empty list unticks. After an error the tab holds the new form, and otherwise the old, as after Back."""
        self.values |= typed
        response = self.client.post(self.target, self.values)
        if response.status_code == 200:
            forms = Fields(response.text).forms
            self.values = forms.get(self.target) or forms[""]
        return response
