"""The stated limits on what comes in."""

MAX_REQUEST_BYTES = 110 * 2**20
# One piece of a resumable upload or of a running recording, or one dictation.
MAX_PIECE_BYTES = 16 * 2**20
MAX_FILE_BYTES = 8 * 2**30
MAX_SUBTITLE_BYTES = 20 * 2**20
# Two days of speech, at a cue every two seconds, are 350,000 lines of SRT.
MAX_SUBTITLE_LINES = 500_000
# The unpacked body of a Word document.
MAX_DOCUMENT_BYTES = 64 * 2**20
MAX_UNPACKED_BYTES = 16 * 2**30
MAX_MEMBERS = 1000
# The most parts in files that were joined end to end. Any more are read as part of the last.
MAX_JOINS = 5000
MAX_SPEAKERS = 500
MAX_SECONDS = 48 * 3600
MAX_OPEN_UPLOADS = 20
# The most voices within one track.
MAX_VOICES = 20
MAX_TERMS_CHARS = 500
MAX_SENTENCE_CHARS = 10_000
