"""Schemathesis's hooks for openapi.test.js, which passes the seeds and reads the log."""

import json
import os
import zlib

import schemathesis

SEEDS = json.loads(os.environ["SEEDS"])
SHORT_WAIT = 0.01
LONGEST_VALID_WAIT = 300


@schemathesis.hook
def before_add_examples(context, examples):
    """Adds a request that must succeed, where generated data would hardly ever make one."""
    operation = context.operation
    examples.extend(operation.Case(**seed) for seed in SEEDS.get(operation.label, []))


@schemathesis.hook
def map_case(context, case):
    """Takes half of the generated requests past the first checks: real ids, and a valid body with one member theirs."""
    seeds = SEEDS.get(case.operation.label)
    body = case.body if isinstance(case.body, dict) else {}
    chance = zlib.crc32(ascii([case.path_parameters, body]).encode())
    if seeds and chance % 2 == 0:
        seed = seeds[0]
        case.path_parameters = {**(case.path_parameters or {}), **seed.get("path_parameters", {})}
        if body and isinstance(seed.get("body"), dict):
            name = list(body)[chance // 2 % len(body)]
            case.body = {**seed["body"], name: body[name]}
    return case


@schemathesis.hook
def before_call(context, case, kwargs):
    """A broadcast that is scheduled, paused or held would use up a valid `wait`. An invalid one stays as it is."""

    def shortened(wait):
        try:
            return SHORT_WAIT if SHORT_WAIT < float(wait) <= LONGEST_VALID_WAIT else wait
        except (TypeError, ValueError, OverflowError):
            return wait

    if isinstance(case.query, dict) and "wait" in case.query:
        wait = case.query["wait"]
        case.query["wait"] = [shortened(each) for each in wait] if isinstance(wait, list) else shortened(wait)


@schemathesis.hook
def after_call(context, case, response):
    with open(os.environ["STATUS_LOG"], "a", encoding="utf-8") as log:
        print(json.dumps([case.operation.label, response.status_code]), file=log)
