"""Semantic temperature over whole answers: choose what to say, then how to say it."""

from semtemp.answers.asking import ask_server
from semtemp.answers.candidates import Candidate
from semtemp.answers.choosing import Answer, Meaning, Wording, choose
from semtemp.answers.grouping import group

__all__ = ["Answer", "Candidate", "Meaning", "Wording", "ask_server", "choose", "group"]
