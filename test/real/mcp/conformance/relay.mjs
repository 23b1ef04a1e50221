// The command that the suite starts for each scenario. It hands the scenario to the test, where Belay is loaded already.
const [test, url] = process.argv.slice(2);
const { MCP_CONFORMANCE_SCENARIO: scenario, MCP_CONFORMANCE_CONTEXT: context = "{}" } = process.env;
const reply = await fetch(test, {
  method: "POST",
  body: JSON.stringify({ url, scenario, given: JSON.parse(context) }),
});
console.error(await reply.text());
process.exitCode = reply.ok ? 0 : 1;
