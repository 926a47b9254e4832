"""The two ONNX models: one says when up to three people speak, and the other what a voice sounds like."""

from pathlib import Path
from typing import Any

import numpy as np
from django.conf import settings
from huggingface_hub import hf_hub_download
from kaldi_native_fbank import FbankOptions, OnlineFbank
from numpy.typing import NDArray
from onnxruntime import InferenceSession, SessionOptions

from kandev_recordings.errors import ModelUnavailable
from kandev_recordings.revisions import REVISIONS
from kandev_recordings.storage.media import RATE, Samples

# Who speaks in each of the segmentation model's seven classes: nobody, one of three, or two of them.
SPEAKING = np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 0], [1, 0, 1], [0, 1, 1]], bool)


class Networks:
    def __init__(self) -> None:
        self.segmentation, self.embedding = _load(settings.SEGMENTATION_MODEL), _load(settings.VOICE_MODEL)
        # WeSpeaker's models were trained on whole numbers, and say so.
        self.scale = 2**15 if self.embedding.get_modelmeta().custom_metadata_map.get("normalize_samples") == "0" else 1

    def activity(self, samples: Samples) -> NDArray[np.bool_]:
        """Detect which of three people speak in each frame. Their order means nothing outside these samples."""
        speaking: NDArray[np.bool_] = SPEAKING[_run(self.segmentation, samples[None]).argmax(axis=1)]
        return speaking

    def voiceprint(self, samples: Samples) -> Samples:
        """Compute a speaker embedding of length one.

        The more alike two voices are, the nearer their dot product is to one.
        """
        options = FbankOptions()
        options.frame_opts.dither, options.mel_opts.num_bins = 0, 80
        bank = OnlineFbank(options)
        bank.accept_waveform(RATE, (samples * self.scale).tolist())
        bank.input_finished()
        features = np.stack([bank.get_frame(n) for n in range(bank.num_frames_ready)])
        vector = _run(self.embedding, features - features.mean(axis=0))
        unit: Samples = vector / np.linalg.norm(vector)
        return unit


def _run(network: InferenceSession, one: Samples) -> Any:
    return network.run(None, {network.get_inputs()[0].name: one[None]})[0][0]


def _load(name: str) -> InferenceSession:
    """Load an ONNX model. `name` is a file, or OWNER/REPOSITORY/FILE on the hub."""
    options = SessionOptions()
    # They are small, and more threads gain little.
    options.intra_op_num_threads = 1
    # ONNX Runtime would otherwise keep a memory plan for each new length of input.
    options.enable_mem_pattern = False
    try:
        path = Path(name).expanduser()
        if not path.is_absolute() and not path.is_file():
            repository, file = "/".join(path.parts[:2]), "/".join(path.parts[2:])
            path = Path(hf_hub_download(repository, file, revision=REVISIONS.get(name)))
        return InferenceSession(path, options, ["CPUExecutionProvider"])
    except Exception as error:
        raise ModelUnavailable.of(name, error) from error
