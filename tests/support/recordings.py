"""Recordings on a real server, and a browser's microphone."""

from tests.support.audio import RATE, clips

SUBTITLES = """WEBVTT

00:01.000 --> 00:04.000
<v Chair>The budget page is slow.

01:05.500 --> 01:08.000
<v Guest>Let us cache the totals.

02:00.000 --> 02:03.000
<v Chair>This part is private.
"""
MICROPHONE = """navigator.mediaDevices.getUserMedia = async () => {
    const context = new AudioContext(), samples = %s;
    const buffer = context.createBuffer(1, 3 * samples.length, %d);
    buffer.copyToChannel(Float32Array.from(samples, (sample) => sample / 32768), 0, samples.length / 2);
    const source = new AudioBufferSourceNode(context, {buffer}), microphone = context.createMediaStreamDestination();
    source.connect(microphone);
    source.start();
    window.spoken = new Promise((resolve) => (source.onended = () => resolve()));
    return microphone.stream;
}"""


def imported(server, content, user="admin"):
    """The new recording's page."""
    response = server.http("POST", "/api/sessions/import", user, files={"file": ("standup", content)})
    assert response.ok, response.text
    return f"/sessions/{response.json()['id']}"


def give_microphone(page):
    """It says "he was not an ill disposed young man" once, and then `window.spoken` resolves."""
    page.add_init_script(MICROPHONE % (clips()[1][0].tolist(), RATE))
