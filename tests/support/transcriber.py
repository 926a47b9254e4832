"""Plays the transcriber, with words that are given and not heard."""

from kandev_recordings.models import Job
from kandev_recordings.transcription import jobs


def save_words(job, sentences, position, language="en"):
    """Each sentence is (start, end, text)."""
    jobs.save_progress(job, [(*one, None) for one in sentences], position, language)


def finish_words(job, sentences, seconds, **measured):
    save_words(job, sentences, seconds)
    jobs.complete(job, jobs.Measurements(seconds, **measured), damaged=False, peaks=None)


def find_one_voice():
    for job in Job.objects.filter(stage=Job.Stage.VOICES):
        jobs.complete_voices(job, [], None)
