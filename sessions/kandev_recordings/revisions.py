"""The revisions at which the default models are fetched from the hub, so that a later upload changes nothing here."""

REVISIONS = {
    # Apache-2.0
    "openai/whisper-small": "973afd24965f72e36ca33b3055d56a652f456b4d",
    # MIT
    "onnx-community/pyannote-segmentation-3.0/onnx/model.onnx": "733a93b6473d019a773298e08cefa686894b1854",
    # Apache-2.0, by the 3D-Speaker project
    "csukuangfj/speaker-embedding-models/3dspeaker_speech_campplus_sv_zh_en_16k-common_advanced.onnx": (
        "0743f301363dec56491a490f6d6cbc9d67f9a3bf"
    ),
}
