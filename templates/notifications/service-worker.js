{% load static %}// Shows pushed messages. It handles no request, so pages never come from a cache of its own.

addEventListener("install", () => skipWaiting());

addEventListener("push", (event) => {
  const { title, body, path } = event.data.json();
  const icon = "{% static 'notifications/icon-192.png' %}";
  // The tag makes a message that was sent twice show once.
  const options = { body, icon, data: { path }, tag: `${path} ${body}`, renotify: true };
  event.waitUntil(registration.showNotification(title, options));
});

addEventListener("notificationclick", (event) => {
  event.notification.close();
  event.waitUntil(show(new URL(event.notification.data.path, location.origin).href));
});

async function show(url) {
  const tabs = await clients.matchAll({ type: "window", includeUncontrolled: true });
  const open = tabs.find((tab) => tab.url === url);
  await (open ? open.focus() : clients.openWindow(url));
}
