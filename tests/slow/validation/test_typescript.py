"""Mutation testing of TypeScript, which Vitest runs directly."""

import pytest

from purrallel import Strength, Verdict
from tests.support.cases.pseudo_tested_changes import get_passing_project
from tests.support.validator import Validator

FUNCTION = "export function refund<T extends number>(paid: T, fee = 0): number { %s }"
ARROW = "export const refund = async (paid: number, fee?: number): Promise<number> => %s;"
CLASS = """export class Bill {
  constructor(private readonly paid: number) {}
  refund(fee: number): number { return this.paid - fee; }
}"""
OVERLOADS = """export function refund(paid: number): number;
export function refund(paid: number, fee: number): number;
export function refund(paid: number, fee = 0): number { return paid - fee; }"""

TESTED = {
    "a generic function": (FUNCTION % "return paid - fee;", "expect(m.refund(90, 5)).toBe(85)"),
    "an arrow": (ARROW % "paid - (fee ?? 0)", "expect(await m.refund(90, 5)).toBe(85)"),
    "a class": (CLASS, "expect(new m.Bill(90).refund(5)).toBe(85)"),
    "overloads": (OVERLOADS, "expect(m.refund(90, 5)).toBe(85)"),
}
PSEUDO_TESTED = {
    "unfinished": (FUNCTION % 'throw new Error("TODO");', "expect(m.refund).toBeDefined()"),
    "only its type": (FUNCTION % "return paid - fee;", 'expect(typeof m.refund(9)).toBe("number")'),
    "only a promise": (ARROW % "paid - 1", "expect(m.refund(9)).toBeInstanceOf(Promise)"),
    "only constructed": (CLASS, "expect(new m.Bill(90)).toBeTruthy()"),
}


@pytest.fixture(scope="module")
def validator(tmp_path_factory):
    return Validator.of(get_passing_project("vitest"), tmp_path_factory.mktemp("typescript"))


@pytest.mark.parametrize("name", TESTED | PSEUDO_TESTED)
def test_a_test_proves_a_change_only_if_it_kills_the_extreme_mutant(validator, name):
    source, assertion = (TESTED | PSEUDO_TESTED)[name]
    test = 'import { expect, test } from "vitest"; import * as m from "./refund";\n'
    test += f'test("refund", async (): Promise<void> => {{\n  {assertion};\n}});\n'

    evidence = validator.judge(("refund.ts", source), ("refund.test.ts", test))

    strength = Strength.NO_REGRESSION if name in PSEUDO_TESTED else Strength.PROVED
    actual = (evidence.verdict, evidence.strength, evidence.hollow)
    assert actual == (Verdict.VALIDATED, strength, name in PSEUDO_TESTED), evidence.reason
