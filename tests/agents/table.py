"""Writes the table in docs/agents.md from the conformance suite's JUnit report."""

import re
import sys
from pathlib import Path
from xml.etree import ElementTree

from tests.support.real_agents import ALL

MANUAL = Path(__file__).parents[2] / "docs/agents.md"
TABLE = re.compile(r"(?<=<!-- make agents -->\n)(\|.*\n)*")
NAMES = {"claude": "Claude Code", "gemini": "Gemini CLI", "opencode": "OpenCode", "qwen": "Qwen Code"}
ROWS = {
    "A task, tested and merged": "test_a_task_is_implemented_tested_and_merged",
    "Your skills, rules and MCP servers": "test_the_users_skills_rules_and_mcp_servers_come_along",
    "Answers, in order": "test_prompts_are_answered_in_order",
    "Asks before it writes": "test_a_write_asks_first",
    "A command's output": "test_a_commands_output_is_shown",
    "Kandev's tools": "test_a_kandev_tool_answers",
    "A question, as a form": "test_a_question_is_a_form",
    "Plan mode": "test_plan_mode_lasts_for_one_prompt",
    "A choice of model": "test_a_choice_of_model_lasts_for_one_prompt",
    "Stop": "test_stop_ends_the_turn_and_every_process",
    "Resumes after a restart": "test_the_conversation_goes_on_after_a_restart",
    "A 401 holds the queue": "test_a_refused_key_holds_the_queue",
    "So do 402, 429 and 500": "test_a_providers_failure_holds_the_queue",
    "Talk of an error does not": "test_an_answer_about_an_error_completes",
}


def result(report, test, agent):
    cases = [case for case in report.iter("testcase") if case.get("name").startswith(f"{test}[{agent.preset}")]
    if not cases or any(case.find("skipped") is not None for case in cases):
        return "not run"
    if any(case.find(kind) is not None for case in cases for kind in ("failure", "error")):
        return "**fails**"
    return next((remark.get("value") for remark in cases[0].iter("property")), "yes")


def node_needed(agent):
    """By its package's own word."""
    return next(iter(re.findall(r"\d+", agent.manifest.get("engines", {}).get("node", ""))), "not stated")


def table(report):
    rows = [
        ["", *(NAMES.get(agent.preset, agent.preset.title()) for agent in ALL)],
        ["---"] * (len(ALL) + 1),
        ["Version", *(agent.version for agent in ALL)],
        ["Node.js, at least", *map(node_needed, ALL)],
        *([label, *(result(report, test, agent) for agent in ALL)] for label, test in ROWS.items()),
    ]
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


if __name__ == "__main__":
    MANUAL.write_text(TABLE.sub(table(ElementTree.parse(sys.argv[1])), MANUAL.read_text()))
