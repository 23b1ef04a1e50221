import { calculatorTool } from "belay/tools";
import { expect, it } from "vitest";
import { bench, failure } from "./bench.ts";

const calculate = (expression) => bench(calculatorTool()).call("calculator", { expression });

it.each([
  ["2 + 3 * 4 - 10 / 5 / 2", "13"],
  ["-2^2 + 2^3^2 + 2**-1", "508.5"],
  ["0.1 + .2", "0.3"],
  ["(1_200 − 950) ÷ 1e3 × 100 % 7", "4"],
  ["round(1.005, 2) + round(-2.5)", "-1.99"],
  ["Max(1, sqrt(16), log(8, 2)) + mean(1, 2) + cos(PI) + ln(e)", "5.5"],
  ["ceil(1.1 * 100)", "110"],
  ["floor(log(1000, 10)) + trunc(4.35 * 100)", "438"],
  ["max(1,2,30) + max(1, 500) + max(1.5,200) + pow(1,100) + round(1234,2)", "1965"],
  ["0.3 % 0.1", "0"],
  ["floor(9007199254740991 / 2) + 9007199254740991 % 2", "4503599627370496"],
  ["round(9007199254740991)", "9007199254740991"],
  ["9007199254740991", "9007199254740991"],
  ["2^64", "18446744073709600000 (rounded to 15 digits)"],
  [`${"(".repeat(999)}1${")".repeat(999)}`, "1"],
])("calculates %s", async (expression, text) => {
  expect(await calculate(expression)).toMatchObject({ outcome: "ok", text });
});

it.each([
  ["1 / (2 - 2)", "divides by zero"],
  ["sqrt(-1)", "not a real number"],
  ["9^9^9", "too large"],
  ["1,500 * 2", "without separators"],
  ["sum(1,500, 2,500)", "without separators"],
  ["max(1,000, 2)", "without separators"],
  ["round(1,234.5)", "without separators"],
  ["sum(1,5, 2,5)", "without separators"],
  ["sqrt(1,000)", "without separators"],
  ["2 +", "found the end"],
  ["(2", 'expected ")"'],
  ["2 3", "expected an operator"],
  ["sqrt(1, 2)", "cannot take 2"],
  ["process.exit(1)", '"process" is unknown'],
  ["constructor(1)", '"constructor" is unknown'],
])("refuses %s", async (expression, reason) => {
  expect(await calculate(expression)).toMatchObject(failure(reason));
});
