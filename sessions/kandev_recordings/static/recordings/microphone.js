import { gettext } from "/static/workbench/i18n.js";

/**
 * A recorder on the microphone, which lets go of it when it stops. Rejects with what to do about it.
 * @param {MediaTrackConstraints | true} [audio]
 */
export async function openMicrophone(audio = true) {
  if (!navigator.mediaDevices) throw new Error(gettext("Browsers offer the microphone only over HTTPS or on localhost."));
  const stream = await navigator.mediaDevices.getUserMedia({ audio }).catch((error) => {
    throw new Error(
      error.name === "NotAllowedError"
        ? gettext("Allow this site to use the microphone, in the browser's settings.")
        : gettext("No microphone was found, or another program is using it."),
    );
  });
  const recorder = new MediaRecorder(stream, { audioBitsPerSecond: 48_000 });
  recorder.addEventListener("stop", () => stream.getTracks().forEach((track) => track.stop()));
  return recorder;
}
