import { openStore } from "../../src/store/open-store.ts";
import { describeStore } from "./contract.ts";

describeStore("SQLite in memory", () => openStore({ file: ":memory:" }));
